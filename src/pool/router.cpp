#include "pool/router.hpp"

#include <sched.h>
#include <sys/epoll.h>

#include <array>

namespace watchbill::pool {
namespace {

bool confined_to(const Json& cpus) {
  cpu_set_t ours;
  if (sched_getaffinity(0, sizeof ours, &ours) < 0) return false;
  for (const auto& cpu : cpus) CPU_CLR(cpu.get<std::size_t>(), &ours);
  return CPU_COUNT(&ours) == 0;
}

// How long a tunnel may take to bring the last that a dead worker sent.
constexpr Seconds wait_for_last_words = 0.5;
constexpr int most_reads_in_a_turn = 16;

// What the lease declared for each worker, or else its cores' share of its node.
MiB memory_share(const Json& lease, const std::string& node) {
  if (const auto declared = optional_field<MiB>(lease, "memory_per_worker_mib")) return *declared;
  for (const Json& each : lease.at("nodes")) {
    if (each.at("name") != node) continue;
    const auto cores = each.at("cores").get<MiB>();
    return (each.at("memory_mib").get<MiB>() * lease.at("cores_per_worker").get<MiB>() + cores -
            1) /
           cores;
  }
  return 0;
}

Loss loss_in(const Json& message) {
  Loss loss{message.at("cause"), message.at("detail")};
  if (const auto status_block = optional_field<Json>(message, "status_block")) {
    loss.begun = status_block->at("started").get<std::uint64_t>();
    loss.running = status_block->at("running").get<std::vector<PieceId>>();
  }
  return loss;
}

}  // namespace

Router::Router(const Json& lease, Tell tell)
    : lease_(lease),
      tell_(std::move(tell)),
      origin_(monotonic_now() - (unix_now() - lease.at("origin").get<Seconds>())),
      dispatcher_({lease.at("workers"), lease.at("pieces_per_worker")}),
      activity_(lease.at("pieces_per_worker")),
      epoll_(checked(epoll_create1(EPOLL_CLOEXEC), "making an epoll instance")) {}

void Router::join(const Json& worker_joined, Descriptor socket) {
  const Slot slot{.worker = worker_joined.at("worker"),
                  .node = worker_joined.at("node"),
                  .cores = lease_.at("cores_per_worker"),
                  .memory = memory_share(lease_, worker_joined.at("node")),
                  .gpus = static_cast<int>(worker_joined.at("gpus").size()),
                  .tunnelled = worker_joined.at("engine") != "embedded",
                  .beside_driver = confined_to(worker_joined.at("cpus"))};
  Line line{slot, worker_joined, {std::move(socket), slot.tunnelled}};
  watch(lines_.emplace(slot.worker, std::move(line)).first->second, EPOLL_CTL_ADD);
  dispatcher_.join(slot);
}

void Router::hear(const Json& message) {
  const Json& type = message.at("type");
  if (type == "lease_final") return dispatcher_.no_more_workers();
  const WorkerId id = message.at("worker");
  const auto found = lines_.find(id);
  if (found == lines_.end()) return;
  if (type == "drain") return dispatcher_.drain(id);
  if (type == "worker_retired") {
    dispatcher_.lose(id, {.cause = "signal", .detail = "was replaced by a Dask worker"});
    return remove(id);
  }

  Line& line = found->second;
  while (line.open && read(line) == Inflow::Read::some) {
  }
  const bool more_may_come = line.slot.tunnelled && loss_in(message).begun;
  line.loss = message;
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
  for (const Order& order : dispatcher_.decide(now)) {
    std::visit([this](const auto& each) { carry_out(each); }, order);
  }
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

Json Router::cost() const {
  Seconds held = departed_core_seconds_;
  for (const auto& [id, line] : lines_) held += line.core_seconds();
  Json cost = activity_.cost();
  cost["core_seconds"] = held;
  return cost;
}

Json Router::workers() const {
  Json workers = Json::array();
  for (const auto& [id, line] : lines_) {
    if (line.loss.is_null()) workers.push_back(line.joined);
  }
  return workers;
}

Seconds Router::deadline() const {
  Seconds deadline = std::min(dispatcher_.deadline(), activity_.due() + origin_);
  for (const WorkerId id : dying_) deadline = std::min(deadline, lines_.at(id).give_up_at);
  return deadline;
}

void Router::carry_out(const SendBundle& bundle) {
  Line& line = lines_.at(bundle.worker);
  line.connection.add(bundle, grant_for(bundle));
  write(line);
}

void Router::carry_out(const KillWorker& order) {
  tell_({{"type", "kill_worker"},
         {"worker", order.worker},
         {"cause", order.cause},
         {"detail", order.detail}});
}

void Router::carry_out(const ReturnWorker& order) {
  tell_({{"type", "return_worker"}, {"worker", order.worker}});
  remove(order.worker);
}

void Router::carry_out(const Demand& order) {
  tell_({{"type", "demand"}, {"workers", order.workers}});
}

void Router::carry_out(const Stuck& order) { tell_({{"type", "stuck"}, {"stuck", order.stuck}}); }

std::string Router::grant_for(const SendBundle& bundle) const {
  const Needs& needs = bundle.spans.front().group().needs;
  if (bundle.lenders.empty() && needs.memory == 0 && needs.cores == 0) return {};
  const Json& own = lines_.at(bundle.worker).joined;
  Json grant{{"cpus", own.at("cpus")}, {"gpus", own.at("gpu_devices")}};
  for (const WorkerId id : bundle.lenders) {
    const Json& lender = lines_.at(id).joined;
    for (const Json& cpu : lender.at("cpus")) grant["cpus"].push_back(cpu);
    for (const Json& gpu : lender.at("gpu_devices")) {
      if (std::ssize(grant["gpus"]) < needs.gpus) grant["gpus"].push_back(gpu);
    }
  }
  const MiB declared = optional_field<MiB>(lease_, "memory_per_worker_mib").value_or(0);
  grant["memory"] = std::max<MiB>(needs.memory, declared * (1 + std::ssize(bundle.lenders)));
  grant["threads"] = needs.cores;
  return grant.dump();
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
        if (line.slot.tunnelled && lease_.at("nodes").size() > 1) activity_.crossed_nodes(*answers);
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
    if (dispatcher_.lose(id, loss_in(line.loss))) idle_losses_.push_back(line.loss);
    remove(id);
    return true;
  });
}

}  // namespace watchbill::pool
