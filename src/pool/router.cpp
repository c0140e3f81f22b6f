#include "pool/router.hpp"

#include <sched.h>
#include <sys/epoll.h>

#include <array>

#include "pool/room.hpp"

namespace watchbill::pool {
namespace {

bool confined_to(const std::vector<int>& cpus) {
  cpu_set_t ours;
  if (sched_getaffinity(0, sizeof ours, &ours) < 0) return false;
  for (const int cpu : cpus) CPU_CLR(cpu, &ours);
  return CPU_COUNT(&ours) == 0;
}

// How long a tunnel may take to bring the last that a dead worker sent.
constexpr Seconds wait_for_last_words = 0.5;
constexpr int most_reads_in_a_turn = 16;

Loss loss_in(const wire::WorkerLoss& loss) {
  if (!loss.status_block) return {loss.cause, loss.detail};
  return {loss.cause, loss.detail, loss.status_block->started, loss.status_block->running};
}

}  // namespace

Router::Router(const wire::LeaseTerms& lease, Tell tell)
    : lease_(lease),
      tell_(std::move(tell)),
      origin_(monotonic_now() - (unix_now() - lease.origin)),
      dispatcher_({lease.workers, lease.pieces_per_worker}),
      activity_(lease.pieces_per_worker),
      epoll_(checked(epoll_create1(EPOLL_CLOEXEC), "making an epoll instance")) {}

void Router::join(const wire::WorkerJoined& joined, Descriptor socket) {
  const Slot slot{.worker = joined.worker,
                  .node = joined.node,
                  .cores = lease_.cores_per_worker,
                  .memory = memory_share(lease_, joined.node),
                  .gpus = static_cast<int>(joined.gpus.size()),
                  .tunnelled = joined.engine != "embedded",
                  .beside_driver = confined_to(joined.cpus)};
  Line line{slot, joined, {std::move(socket), slot.tunnelled}};
  watch(lines_.emplace(slot.worker, std::move(line)).first->second, EPOLL_CTL_ADD);
  dispatcher_.join(slot);
}

void Router::hear(const wire::WorkerNews& news) {
  std::visit(Match{[this](const wire::WorkerLoss& loss) { lose(loss); },
                   [this](const wire::LeaseFinal&) { dispatcher_.no_more_workers(); },
                   [this](const wire::Drain& drain) {
                     if (lines_.contains(drain.worker)) dispatcher_.drain(drain.worker);
                   },
                   [this](const wire::WorkerRetired& retired) {
                     if (!lines_.contains(retired.worker)) return;
                     dispatcher_.lose(retired.worker, {"signal", "was replaced by a Dask worker"});
                     remove(retired.worker);
                   }},
             news);
}

void Router::lose(const wire::WorkerLoss& loss) {
  ++workers_lost_;
  const WorkerId id = loss.worker;
  if (!lines_.contains(id)) return;
  Line& line = lines_.at(id);
  while (line.open && read(line) == Inflow::Read::some) {
  }
  const bool more_may_come = line.slot.tunnelled && loss.status_block;
  line.loss = loss;
  line.give_up_at = monotonic_now() + (more_may_come ? wait_for_last_words : 0);
  dispatcher_.disconnected(id, monotonic_now());
  dying_.push_back(id);
  conclude_losses(monotonic_now());  // the run's next word may be that the lease has failed
}

void Router::submit(Span span) {
  activity_.submitted(span.count);
  dispatcher_.submit(std::move(span));
}

void Router::receive() {
  std::array<epoll_event, 64> events;
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), 0);
  for (int at = 0; at < count; ++at) {
    Line& line = lines_.at(WorkerId{events[at].data.u64});
    if ((events[at].events & EPOLLOUT) != 0) write(line);
    if ((events[at].events & ~EPOLLOUT) == 0) continue;
    for (int reads = 0; reads < most_reads_in_a_turn && line.open; ++reads) {
      if (read(line) != Inflow::Read::some || !line.connection.is_mid_record()) break;
    }
  }
}

void Router::act() {
  const Seconds now = monotonic_now();
  conclude_losses(now);
  for (const Order& order : dispatcher_.decide(now)) carry_out(order);
  if (now - origin_ >= activity_.due()) tell_(activity_.take_event(now - origin_));
}

std::vector<Settled> Router::take_settled() {
  auto all = dispatcher_.take_settled();
  for (const Settled& settled : all) activity_.settled(settled);
  return all;
}

void Router::finish() {
  receive();
  conclude_losses(never);
  if (activity_.due() != never) tell_(activity_.take_event(monotonic_now() - origin_));
}

void Router::close_sockets() {
  dying_.clear();
  lines_.clear();
  epoll_.close();
}

wire::LeaseCost Router::cost() const {
  Seconds held = departed_core_seconds_;
  for (const auto& [id, line] : lines_) held += line.core_seconds();
  wire::LeaseCost cost = activity_.cost();
  cost.set_core_seconds(held);
  cost.workers_lost = workers_lost_;
  return cost;
}

std::vector<wire::WorkerJoined> Router::workers() const {
  std::vector<wire::WorkerJoined> workers;
  for (const auto& [id, line] : lines_) {
    if (!line.loss) workers.push_back(line.joined);
  }
  return workers;
}

Seconds Router::deadline() const {
  Seconds deadline = std::min(dispatcher_.deadline(), activity_.due() + origin_);
  for (const WorkerId id : dying_) deadline = std::min(deadline, lines_.at(id).give_up_at);
  return deadline;
}

void Router::carry_out(const Order& order) {
  std::visit(Match{[this](const SendBundle& bundle) {
                     Line& line = lines_.at(bundle.worker);
                     line.connection.add(bundle, grant_for(bundle));
                     write(line);
                   },
                   [this](const auto& message) { tell_(message); }},
             order);
  if (const auto* const returned = std::get_if<ReturnWorker>(&order)) remove(returned->worker);
}

std::string Router::grant_for(const SendBundle& bundle) const {
  const Needs& needs = bundle.spans.front().group().needs;
  if (bundle.lenders.empty() && needs.memory == 0 && needs.cores == 0) return {};
  const wire::WorkerJoined& own = lines_.at(bundle.worker).joined;
  const MiB declared = lease_.memory_per_worker.value_or(0) * (1 + std::ssize(bundle.lenders));
  PieceGrant grant{own.cpus, own.gpus, std::max(needs.memory, declared), needs.cores};
  for (const WorkerId id : bundle.lenders) {
    const wire::WorkerJoined& lender = lines_.at(id).joined;
    grant.cpus.insert(grant.cpus.end(), lender.cpus.begin(), lender.cpus.end());
    for (const auto& gpu : lender.gpus) {
      if (std::ssize(grant.gpus) < needs.gpus) grant.gpus.push_back(gpu);
    }
  }
  return Json(grant).dump();
}

void Router::watch(Line& line, int operation) {
  epoll_event event{.events = line.blocked ? EPOLLIN | EPOLLOUT : EPOLLIN,
                    .data = {.u64 = static_cast<std::uint64_t>(line.slot.worker)}};
  checked(epoll_ctl(epoll_.get(), operation, line.connection.descriptor(), &event),
          "watching a worker's socket");
}

Inflow::Read Router::read(Line& line, bool salvaging) {
  auto read = Inflow::Read::ended;
  try {
    if (salvaging) {
      line.connection.salvage(news_);
    } else {
      read = line.connection.read(news_);
    }
    for (News& news : news_) {
      if (auto* const answers = std::get_if<Answers>(&news)) {
        if (line.slot.tunnelled && lease_.nodes.size() > 1) activity_.crossed_nodes(*answers);
        dispatcher_.answered(line.slot.worker, std::move(*answers));
      } else if (const auto* const back = std::get_if<HandedBack>(&news)) {
        dispatcher_.handed_back(line.slot.worker, back->begun, back->tainted);
      } else {
        const auto& measured = std::get<Measured>(news);
        Dispatcher::measured(*measured.group, measured.took);
        activity_.ran(line.slot, *measured.group, measured.took, monotonic_now() - origin_);
      }
    }
  } catch (const BadRecord&) {
    read = Inflow::Read::ended;  // a piece wrote to the socket, or trampled its worker's memory
  }
  news_.clear();
  activity_.moved(line.connection.take_bytes_moved());
  if (read == Inflow::Read::ended) hang_up(line);
  return read;
}

// A worker that cannot be written to is left for `read` to find, after what it had already sent.
void Router::write(Line& line) {
  if (!line.open) return;
  const bool blocked = line.connection.write() && line.connection.has_unwritten();
  if (std::exchange(line.blocked, blocked) != blocked) watch(line, EPOLL_CTL_MOD);
}

void Router::hang_up(Line& line) {
  if (!std::exchange(line.open, false)) return;
  watch(line, EPOLL_CTL_DEL);
  dispatcher_.disconnected(line.slot.worker, monotonic_now());
}

void Router::remove(WorkerId id) {
  hang_up(lines_.at(id));
  departed_core_seconds_ += lines_.at(id).core_seconds();
  lines_.erase(id);
}

void Router::conclude_losses(Seconds now) {
  std::erase_if(dying_, [&](WorkerId id) {
    Line& line = lines_.at(id);
    if (line.open && now < line.give_up_at) return false;
    read(line, true);
    if (dispatcher_.lose(id, loss_in(*line.loss))) idle_losses_.push_back(*line.loss);
    remove(id);
    return true;
  });
}

}  // namespace watchbill::pool
