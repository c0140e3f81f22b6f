#include "pool/workers.hpp"

namespace watchbill::pool {
namespace {

bool has_room(const Worker& worker, std::uint64_t threads) {
  const Load& load = worker.load;
  if (load.pieces() < threads) return true;
  if (worker.draining || worker.stalled || load.expected() >= pacing::indefinite) return false;
  return load.pieces() == threads ||
         load.expected() <= pacing::bundle * static_cast<double>(threads);
}

int change(bool before, bool now) { return static_cast<int>(now) - static_cast<int>(before); }

void list_in(Workers::Index& index, Worker& worker, int change) {
  if (change > 0) index.emplace(worker.slot.worker, &worker);
  if (change < 0) index.erase(worker.slot.worker);
}

}  // namespace

void Workers::add(Slot slot) {
  const WorkerId id = slot.worker;
  WorkerNode& node = nodes_[slot.node];
  Worker& worker = all_[id] = {.slot = std::move(slot), .node = &node};
  worker.most_pieces = terms_.most_pieces;
  node.workers.push_back(&worker);
  update(worker);
}

void Workers::remove(Worker& worker) {
  file(worker, {});
  std::erase(worker.node->workers, &worker);
  all_.erase(WorkerId{worker.slot.worker});
}

void Workers::update(Worker& worker) {
  const bool loaded = worker.load.pieces() > 0;
  file(worker, {.idle = worker.open() && !loaded,
                .taker = worker.open() && has_room(worker, terms_.threads),
                .busy = loaded || worker.lent,
                .absent = !worker.present(),
                .watched = !worker.killed && (!worker.present() || worker.kill_at != never ||
                                              worker.draining || worker.load.has_cancelled())});
}

void Workers::file(Worker& worker, Worker::Standing now) {
  const Worker::Standing before = std::exchange(worker.standing, now);
  idle_ += change(before.idle, now.idle);
  busy_ += change(before.busy, now.busy);
  absent_ += change(before.absent, now.absent);
  worker.node->idle += change(before.idle, now.idle);
  worker.node->takers += change(before.taker, now.taker);
  list_in(takers_, worker, change(before.taker, now.taker));
  list_in(watched_, worker, change(before.watched, now.watched));
}

Worker* Workers::find(WorkerId id) {
  const auto found = all_.find(id);
  return found == all_.end() ? nullptr : &found->second;
}

}  // namespace watchbill::pool
