#include "pool/worker_loop.hpp"

#include <fcntl.h>

#include "pool/definitions.hpp"
#include "pool/pacing.hpp"

namespace watchbill::pool {
namespace {

// A driver that waits for each result sends the next piece sooner than a sleeper would wake.
constexpr Seconds longest_poll = 100e-6;
constexpr std::size_t largest_kept_answer = std::size_t{1} << 20;

Descriptor blocking(Descriptor socket) {
  checked(fcntl(socket.get(), F_SETFL, 0), "preparing a worker's socket");
  return socket;
}

}  // namespace

struct WorkerLoop::ThreadState {
  Runner& runner;
  std::atomic<std::uint64_t>& running;
  Piece piece;
  Took took{};  // not yet reported
  Seconds since = 0;
};

WorkerLoop::WorkerLoop(Descriptor socket, StatusBlock& status_block, int threads)
    : socket_(blocking(std::move(socket))),
      status_block_(status_block),
      threaded_(threads > 1),
      outbox_(socket_.get()),
      watchdog_([this] { run_watchdog(); }) {}

WorkerLoop::~WorkerLoop() {
  {
    const std::scoped_lock lock(watchdog_mutex_);
    stopping_ = true;
  }
  watchdog_bell_.notify_one();
  watchdog_.join();
}

void WorkerLoop::serve(int thread, Runner& runner) {
  ThreadState state{runner, status_block_.running.at(thread)};
  Packed answer;
  runner.rest();
  while (take(state)) {
    if (state.took.pieces++ == 0) {
      state.took.group = state.piece.group;
      state.since = monotonic_now();
    }
    if (!runner.run(state.piece, answer)) {
      runner.rest();
      tainted_ = true;
      hand_back(Kind::tainted);
    }
    if (threaded_) {
      runner.rest();
      const std::scoped_lock lock(answering_);
      outbox_.put(state.piece.id, answer);
      send_answers(state);
    } else {
      if (!outbox_.has_room(answer)) {
        runner.rest();
        report_time(state);  // first, since the lease may end as soon as the answer is in
      }
      outbox_.put(state.piece.id, answer);
    }
    state.running.store(0, std::memory_order_release);

    answer.attachment.reset();
    answer.record.clear();
    if (answer.record.capacity() > largest_kept_answer) answer.record.shrink_to_fit();
  }
}

bool WorkerLoop::take(ThreadState& state) {
  std::unique_lock lock(taking_, std::defer_lock);
  if (threaded_) lock.lock();
  while (true) {
    if (const Record& record = state.piece.arguments = take_record(inflow_.unread())) {
      if (!is_value(record.kind)) {
        obey(record, state);
      } else if (begin(state)) {
        return true;
      }
    } else {
      state.runner.rest();
      if (!threaded_) send_answers(state);
      state.piece.owner.reset();
      if (!read_more()) return false;
    }
  }
}

bool WorkerLoop::begin(ThreadState& state) {
  Piece& piece = state.piece;
  piece.id = next_.first++;
  piece.group = next_.group;
  piece.state = next_.state;
  piece.brief = next_.brief != 0;
  if (!piece.grant.empty() || !grant_.empty()) piece.grant = std::exchange(grant_, {});
  if (piece.arguments.kind == Kind::attached) {
    Block block = map_privately(inflow_.take_descriptor().get());
    piece.arguments.body = block.bytes;
    piece.owner = std::move(block.owner);
  } else if (piece.owner != inflow_.owner()) {
    piece.owner = inflow_.owner();
  }

  std::uint64_t begun = claims_.load(std::memory_order_relaxed) & ~closed;
  if (!claims_.compare_exchange_strong(begun, begun + 1)) return false;
  state.running.store(piece.id, std::memory_order_relaxed);
  status_block_.started.store(begun + 1, std::memory_order_release);
  return true;
}

void WorkerLoop::obey(const Record& record, ThreadState& state) {
  switch (record.kind) {
    case Kind::define: {
      const DefineRecord definition = read_define(record.body);
      state.runner.define(definition.id, definition.bytes);
      break;
    }
    case Kind::forget:
      state.runner.forget(read_as<DefinitionId>(record.body));
      break;
    case Kind::pieces:
      next_ = read_as<PiecesHeader>(record.body);
      if (next_.group != state.took.group) report_time(state);
      break;
    case Kind::grant:
      grant_ = record.body;
      break;
    case Kind::flush:
      state.runner.rest();
      if (!threaded_) send_answers(state);
      break;
    case Kind::resume:
      claims_ &= ~closed;
      if (tainted_) claims_ |= closed;
      break;
    default:
      throw BadRecord("a worker was sent a record of an unknown kind");
  }
  if (threaded_) state.runner.rest();
}

void WorkerLoop::send_answers(ThreadState& state) {
  report_time(state);
  outbox_.flush();
}

void WorkerLoop::report_time(ThreadState& state) {
  if (state.took.pieces == 0) return;
  state.took.seconds = monotonic_now() - state.since;
  outbox_.put(std::exchange(state.took, {}));
}

bool WorkerLoop::read_more() {
  reading_ = true;
  const Seconds start = monotonic_now();
  auto read = Inflow::Read::nothing;
  while (read == Inflow::Read::nothing) {
    const Seconds now = monotonic_now();
    const bool polling = worth_polling_ && now < start + longest_poll && polling_.pays(now);
    read = inflow_.read(socket_.get(), !polling);
    if (read == Inflow::Read::nothing) polling_.yield();
  }
  worth_polling_ = monotonic_now() < start + longest_poll;
  ++reads_;
  reading_ = false;
  if (dozing_) {
    const std::scoped_lock lock(watchdog_mutex_);
    dozing_ = false;
    watchdog_bell_.notify_one();
  }
  return read == Inflow::Read::some;
}

void WorkerLoop::hand_back(Kind how) {
  const std::uint64_t claims = claims_.fetch_or(closed);
  if ((claims & closed) != 0 && how == Kind::handed_back) return;
  outbox_.send_now(how, bytes_of(claims & ~closed));
}

void WorkerLoop::run_watchdog() {
  std::uint64_t reads = 0;
  Seconds last_read = 0;
  while (true) {
    {
      std::unique_lock lock(watchdog_mutex_);
      watchdog_bell_.wait(lock, [&] { return !dozing_ || stopping_; });
      if (stopping_) return;
    }
    if (const std::uint64_t now = reads_; now != reads) {
      reads = now;
      last_read = monotonic_now();
    } else if (monotonic_now() > last_read + pacing::patience) {
      if (!reading_) hand_back(Kind::handed_back);
      dozing_ = true;
      if (reads_ != reads) dozing_ = false;
    }
    std::this_thread::sleep_for(std::chrono::duration<Seconds>(pacing::longest_hold));
    outbox_.send_gathered();
  }
}

}  // namespace watchbill::pool
