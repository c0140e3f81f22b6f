#include "pool/router.hpp"

#include <sched.h>
#include <sys/epoll.h>

#include <array>

#include "pool/embedded.hpp"
#include "pool/room.hpp"

namespace watchbill::pool {
namespace {

constexpr int most_reads_in_a_turn = 16;

bool confined_to(const std::vector<int>& cpus) {
  cpu_set_t ours;
  if (sched_getaffinity(0, sizeof ours, &ours) < 0) return false;
  for (const int cpu : cpus) CPU_CLR(cpu, &ours);
  return CPU_COUNT(&ours) == 0;
}

Loss loss_in(const wire::WorkerLoss& loss) {
  if (!loss.status_block) return {loss.cause, loss.detail};
  return {loss.cause, loss.detail, loss.status_block->started, loss.status_block->running};
}

}  // namespace

Router::Router(const wire::LeaseTerms& lease, std::optional<std::uint64_t> most_pieces, Tell tell)
    : lease_(lease),
      tell_(std::move(tell)),
      origin_(monotonic_now() - (unix_now() - lease.origin)),
      dispatcher_(
          {lease.workers, lease.pieces_per_worker, most_pieces.value_or(Terms{}.most_pieces)}),
      activity_(lease.cores_per_worker, lease.pieces_per_worker),
      epoll_(checked(epoll_create1(EPOLL_CLOEXEC), "making an epoll instance")) {}

void Router::hear(const wire::WorkerNews& news) {
  std::visit(Match{[this](const wire::WorkerJoined& joined) { join(joined); },
                   [this](const wire::WorkerLoss& loss) { lose(loss); },
                   [this](const wire::LeaseFinal&) { dispatcher_.no_more_workers(); },
                   [this](const wire::Drain& drain) { dispatcher_.drain(drain.worker); },
                   [this](const wire::RelayLost& lost) {
                     if (!streams_.contains(lost.relay)) return;
                     Stream& stream = streams_.at(lost.relay);
                     while (stream.read(news_) == Inflow::Read::some) {
                     }
                     close(stream);
                   }},
             news);
  take_news();
}

void Router::join(const wire::WorkerJoined& joined) {
  Stream& stream = stream_to(joined.relay.value_or(joined.contact), joined.relay.has_value());
  stream.join(joined.worker, joined.contact);
  write_soon(stream);
  members_.emplace(joined.worker, Member{joined, &stream});
  dispatcher_.join({.worker = joined.worker,
                    .node = joined.node,
                    .cores = lease_.cores_per_worker,
                    .memory = memory_share(lease_, joined.node),
                    .gpus = static_cast<int>(joined.gpus.size()),
                    .beside_driver = !joined.relay && confined_to(joined.cpus)});
}

void Router::lose(const wire::WorkerLoss& loss) {
  ++workers_lost_;
  const auto found = members_.find(loss.worker);
  if (found == members_.end()) return;
  Member& member = found->second;
  member.loss = loss;
  if (member.stream == nullptr) return conclude_loss(member);
  dispatcher_.disconnected(loss.worker, never);
  hang_up(member);
}

void Router::conclude_loss(Member& member) {
  const wire::WorkerLoss loss = *member.loss;
  if (dispatcher_.lose(loss.worker, loss_in(loss))) idle_losses_.push_back(loss);
  remove(loss.worker);
}

void Router::remove(WorkerId id) {
  auto entry = members_.extract(id);
  departed_core_seconds_ += core_seconds(entry.mapped());
  if (entry.mapped().stream != nullptr) hang_up(entry.mapped());
}

void Router::submit(Span span) {
  activity_.submitted(span.count);
  dispatcher_.submit(std::move(span));
}

void Router::receive() {
  std::array<epoll_event, 128> events;
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), 0);
  for (int at = 0; at < count; ++at) {
    Stream& stream = *static_cast<Stream*>(events[at].data.ptr);
    if ((events[at].events & EPOLLOUT) != 0) write(stream);
    if ((events[at].events & ~EPOLLOUT) != 0) read(stream);
  }
  take_news();
}

void Router::act() {
  const Seconds now = monotonic_now();
  for (const Order& order : dispatcher_.decide(now)) carry_out(order);
  take_news();
  for (Stream* const stream : unflushed_) write(*stream);
  unflushed_.clear();
  if (now - origin_ >= activity_.due()) tell_(activity_.take_event(now - origin_));
}

std::vector<Settled> Router::take_settled() {
  auto all = dispatcher_.take_settled();
  for (const Settled& settled : all) activity_.settled(settled);
  return all;
}

void Router::finish() {
  receive();
  for (const auto& [id, member] : members_) {
    if (member.loss) news_.push_back({id, Ended{}});
  }
  take_news();
  if (activity_.due() != never) tell_(activity_.take_event(monotonic_now() - origin_));
}

void Router::close_sockets() {
  members_.clear();
  unflushed_.clear();
  streams_.clear();
  epoll_.close();
}

Seconds Router::core_seconds(const Member& member) const {
  return (monotonic_now() - member.since) * lease_.cores_per_worker;
}

wire::LeaseCost Router::cost() const {
  Seconds held = departed_core_seconds_;
  for (const auto& [id, member] : members_) held += core_seconds(member);
  wire::LeaseCost cost = activity_.cost();
  cost.set_core_seconds(held);
  cost.workers_lost = workers_lost_;
  return cost;
}

std::map<std::string, int> Router::workers_by_node() const {
  std::map<std::string, int> counts;
  for (const auto& [id, member] : members_) {
    if (!member.loss) ++counts[member.joined.node];
  }
  return counts;
}

Seconds Router::deadline() const {
  return std::min(dispatcher_.deadline(), activity_.due() + origin_);
}

void Router::carry_out(const Order& order) {
  std::visit(Match{[this](const SendBundle& bundle) {
                     Stream& stream = *members_.at(bundle.worker).stream;
                     stream.add(bundle, grant_for(bundle));
                     write_soon(stream);
                   },
                   [this](const auto& message) { tell_(message); }},
             order);
  if (const auto* const returned = std::get_if<ReturnWorker>(&order)) remove(returned->worker);
}

std::string Router::grant_for(const SendBundle& bundle) const {
  const Needs& needs = bundle.spans.front().group().needs;
  if (bundle.lenders.empty() && needs.memory == 0 && needs.cores == 0) return {};
  const wire::WorkerJoined& own = members_.at(bundle.worker).joined;
  const MiB declared = lease_.memory_per_worker.value_or(0) * (1 + std::ssize(bundle.lenders));
  PieceGrant grant{own.cpus, own.gpus, std::max(needs.memory, declared), needs.cores};
  for (const WorkerId id : bundle.lenders) {
    const wire::WorkerJoined& lender = members_.at(id).joined;
    grant.cpus.insert(grant.cpus.end(), lender.cpus.begin(), lender.cpus.end());
    for (const auto& gpu : lender.gpus) {
      if (std::ssize(grant.gpus) < needs.gpus) grant.gpus.push_back(gpu);
    }
  }
  return Json(grant).dump();
}

Router::Stream& Router::stream_to(const std::string& contact, bool relayed) {
  if (streams_.contains(contact)) return streams_.at(contact);
  Stream& stream = streams_.try_emplace(contact, call_at(contact), relayed).first->second;
  stream.contact = contact;
  watch(stream, EPOLL_CTL_ADD);
  return stream;
}

void Router::watch(Stream& stream, int operation) {
  epoll_event event{.events = stream.blocked ? EPOLLIN | EPOLLOUT : EPOLLIN,
                    .data = {.ptr = &stream}};
  checked(epoll_ctl(epoll_.get(), operation, stream.descriptor(), &event),
          "watching a worker's socket");
}

void Router::read(Stream& stream) {
  auto read = stream.read(news_);
  for (int reads = 1; reads < most_reads_in_a_turn; ++reads) {
    if (read != Inflow::Read::some || !stream.is_mid_record()) break;
    read = stream.read(news_);
  }
  activity_.moved(stream.take_bytes_moved());
  if (read == Inflow::Read::ended) close(stream);
}

// A stream that cannot be written to is left for `read` to find, after what it had already brought.
void Router::write(Stream& stream) {
  stream.unflushed = false;
  activity_.moved(stream.take_bytes_moved());
  const bool blocked = stream.write() && stream.has_unwritten();
  if (std::exchange(stream.blocked, blocked) != blocked) watch(stream, EPOLL_CTL_MOD);
}

// So that all of one decision's bundles for a node travel together.
void Router::write_soon(Stream& stream) {
  if (!std::exchange(stream.unflushed, true)) unflushed_.push_back(&stream);
}

// The members that point to it are cut off by the news that this leaves.
void Router::close(Stream& stream) {
  stream.close(news_);
  watch(stream, EPOLL_CTL_DEL);
  std::erase(unflushed_, &stream);
  streams_.erase(std::string(stream.contact));
}

void Router::hang_up(Member& member) {
  Stream& stream = *member.stream;
  stream.hang_up(member.joined.worker, news_);
  stream.is_spent() ? close(stream) : write_soon(stream);
}

void Router::take_news() {
  for (News& news : news_) take(news);
  news_.clear();
}

void Router::take(News& news) {
  const auto found = members_.find(news.worker);
  if (found == members_.end()) return;
  Member& member = found->second;
  std::visit(Match{[&](Answers& answers) {
                     if (member.joined.relay && lease_.nodes.size() > 1) {
                       activity_.crossed_nodes(answers);
                     }
                     try {
                       dispatcher_.answered(news.worker, std::move(answers));
                     } catch (const BadRecord&) {
                       dispatcher_.disconnected(news.worker, monotonic_now());
                     }
                   },
                   [&](const Measured& measured) {
                     Dispatcher::measured(*measured.group, measured.took);
                     activity_.ran(news.worker, *measured.group, measured.took,
                                   monotonic_now() - origin_);
                   },
                   [&](const HandedBack& back) {
                     dispatcher_.handed_back(news.worker, back.begun, back.tainted);
                   },
                   [&](const Ended&) {
                     member.stream = nullptr;
                     if (member.loss) return conclude_loss(member);
                     dispatcher_.disconnected(news.worker, monotonic_now());
                   }},
             news.what);
}

}  // namespace watchbill::pool
