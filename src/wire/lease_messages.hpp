// What a lease and its driver say to each other.
#pragma once

#include <map>
#include <vector>

#include "base/fields.hpp"
#include "base/ids.hpp"
#include "base/units.hpp"

namespace watchbill::wire {

struct NodeSize {
  std::string name;
  int cores = 1;
  MiB memory = 0;
  int gpus = 0;
  FIELDS(NodeSize, name, cores, memory, gpus)
};

// A step finds these in its process spec, and a wb.Pool gets them as the answer to its request.
struct LeaseTerms {
  std::optional<std::string> step;  // unset for a wb.Pool
  std::string engine;
  int workers = 1;
  int min_workers = 1;
  int granted = 0;  // how many workers it was admitted with
  int cores_per_worker = 1;
  int pieces_per_worker = 1;
  int retries = 0;
  std::optional<MiB> memory_per_worker;  // unset if no memory was declared
  int gpus = 0;
  std::vector<NodeSize> nodes;  // of the whole allocation
  std::string key;
  Seconds origin = 0;  // the Unix time from which events count
  MESSAGE(LeaseTerms, step, engine, workers, min_workers, granted, cores_per_worker,
          pieces_per_worker, retries, memory_per_worker, gpus, nodes, key, origin)
};

// The driver counts the pieces, and the lease adds its own figures as it closes.
struct LeaseCost {
  Seconds start_seconds = 0;
  Seconds stop_seconds = 0;
  Seconds core_seconds = 0;
  Seconds busy_seconds = 0;
  Seconds idle_core_seconds = 0;
  std::uint64_t bytes_moved = 0;
  std::uint64_t pieces = 0;
  int workers_lost = 0;
  MiB peak_worker_memory_mib = 0;
  std::vector<std::string> advice;
  FIELDS(LeaseCost, start_seconds, stop_seconds, core_seconds, busy_seconds, idle_core_seconds,
         bytes_moved, pieces, workers_lost, peak_worker_memory_mib, advice)

  void set_core_seconds(Seconds held) {
    core_seconds = held;
    idle_core_seconds = std::max(held - busy_seconds, 0.0);
  }
};

// What a process's status block held when it ended.
struct LastStatus {
  std::uint64_t started = 0;
  std::vector<std::uint64_t> running;
  std::string dask_tasks;
  FIELDS(LastStatus, started, running, dask_tasks)
};

// From the lease to its driver.

struct WorkerJoined {
  WorkerId worker{};
  std::string node;
  std::vector<int> cpus;
  std::vector<std::string> gpus;
  std::string contact;               // on its own node
  std::optional<std::string> relay;  // on the Dask engine, the driver's contact for that node
  MESSAGE(WorkerJoined, worker, node, cpus, gpus, contact, relay)
};

struct WorkerLoss {
  WorkerId worker{};
  std::string node;
  std::string cause;
  std::string detail;
  std::optional<LastStatus> status_block;  // unset if its node was lost
  MESSAGE(WorkerLoss, worker, node, cause, detail, status_block)
};

// Nothing more will come through the relay.
struct RelayLost {
  std::string relay;
  MESSAGE(RelayLost, relay)
};

// The driver is to return the worker once it has finished its pieces.
struct Drain {
  WorkerId worker{};
  MESSAGE(Drain, worker)
};

// The lease will get no more workers.
struct LeaseFinal {
  MESSAGE(LeaseFinal)
};

using WorkerNews = std::variant<WorkerJoined, WorkerLoss, RelayLost, Drain, LeaseFinal>;

// The address of a Dask scheduler. A driver is told it once the workers have all joined.
struct DaskReady {
  std::string address;
  MESSAGE(DaskReady, address)
};

// A process of the pool.dask() block has died.
struct DaskLost {
  WorkerLoss loss;
  MESSAGE(DaskLost, loss)
};

// The block's processes are gone.
struct DaskClosed {
  MESSAGE(DaskClosed)
};

// The answer to AskDigests. A variable that could not be read is left out.
struct Digests {
  std::map<std::string, std::string> digests;
  MESSAGE(Digests, digests)
};

struct LeaseFailed {
  std::string error;
  MESSAGE(LeaseFailed, error)
};

// From the driver to its lease.

struct KillWorker {
  WorkerId worker{};
  std::string cause;
  std::string detail;
  MESSAGE(KillWorker, worker, cause, detail)
};

struct ReturnWorker {
  WorkerId worker{};
  bool replace = false;  // the driver wants a new worker in its slot
  MESSAGE(ReturnWorker, worker, replace)
};

// How many workers the driver could use now.
struct Demand {
  int workers = 0;
  MESSAGE(Demand, workers)
};

// Whether all that the driver has queued is waiting for workers that it does not have.
struct Stuck {
  bool stuck = false;
  MESSAGE(Stuck, stuck)
};

// A pool.dask() block begins, with this directory to spill in. With none, it ends.
struct UseDask {
  std::optional<std::string> scratch;
  MESSAGE(UseDask, scratch)
};

// Asks what a new worker would find in some large variables, to spare sending it the same values.
struct AskDigests {
  std::vector<std::string> variables;  // each as "module:name"
  MESSAGE(AskDigests, variables)
};

// The driver asks with its part of the cost. The lease answers with the whole cost, in the same
// message, once its workers are gone.
struct CloseLease {
  LeaseCost cost;
  MESSAGE(CloseLease, cost)
};

}  // namespace watchbill::wire
