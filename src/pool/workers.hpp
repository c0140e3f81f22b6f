// A dispatcher's workers, indexed so that no decision has to look at all of them.
#pragma once

#include <map>
#include <unordered_map>

#include "pool/load.hpp"
#include "pool/pacing.hpp"

namespace watchbill::pool {

struct Terms {
  int target = 1;   // workers
  int threads = 1;  // pieces that a worker runs at once
  std::uint64_t most_pieces = std::numeric_limits<std::uint64_t>::max();  // in a worker's life
};

struct Slot {
  WorkerId worker{};
  std::string node;
  int cores = 1;
  MiB memory = 0;
  int gpus = 0;
  bool beside_driver = false;  // it has the only cores that the driver may run on
};

struct Worker;
using Crew = std::vector<Worker*>;

struct WorkerNode {
  static constexpr int unreserved = std::numeric_limits<int>::max();

  Crew workers;
  int idle = 0;
  int takers = 0;
  // Its workers with this many GPUs are kept for an older lane. Holds only within one decision.
  int reserved_from = unreserved;
};

struct Worker {
  Slot slot;
  WorkerNode* node = nullptr;
  Load load;
  std::vector<WorkerId> lenders;
  std::uint64_t most_pieces = 0;
  bool lent = false;
  bool alone = false;     // its piece wants no company
  bool used = false;      // it has been sent a piece that was not to run in a new fork
  bool stalled = false;   // its piece is taking longer than expected
  bool dropping = false;  // it ignores bundles until it is told to resume
  bool draining = false;
  bool tainted = false;
  bool killed = false;
  bool connected = true;
  Seconds kill_at = never;
  Seconds timeout = never;

  // What the indexes say of it.
  struct Standing {
    bool idle, taker, busy, absent, watched;
  } standing{};

  [[nodiscard]] std::uint64_t pieces_left() const { return most_pieces - load.given(); }
  [[nodiscard]] bool present() const {
    return connected && !killed && !tainted && pieces_left() > 0;
  }
  [[nodiscard]] bool open() const { return present() && !lent && !alone && !load.has_cancelled(); }
  [[nodiscard]] bool reserved() const { return slot.gpus >= node->reserved_from; }
  [[nodiscard]] bool available() const { return standing.idle && !reserved(); }
};

class Workers {
 public:
  using Index = std::map<WorkerId, Worker*>;

  explicit Workers(Terms terms) : terms_(terms) {}

  void add(Slot slot);
  void remove(Worker& worker);
  // To be called whenever a worker has been changed.
  void update(Worker& worker);

  Worker* find(WorkerId id);
  std::unordered_map<WorkerId, Worker>& all() { return all_; }
  std::map<std::string, WorkerNode>& nodes() { return nodes_; }
  // Those that could be sent a piece now.
  [[nodiscard]] const Index& takers() const { return takers_; }
  // Those that may have to be killed, replaced or returned.
  [[nodiscard]] const Index& watched() const { return watched_; }
  [[nodiscard]] int idle() const { return idle_; }
  [[nodiscard]] int busy() const { return busy_; }
  [[nodiscard]] int absent() const { return absent_; }

 private:
  void file(Worker& worker, Worker::Standing now);

  Terms terms_;
  std::unordered_map<WorkerId, Worker> all_;
  std::map<std::string, WorkerNode> nodes_;
  Index takers_;
  Index watched_;
  int idle_ = 0;
  int busy_ = 0;
  int absent_ = 0;
};

}  // namespace watchbill::pool
