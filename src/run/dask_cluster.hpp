// A Dask scheduler and its workers, each in a process of its own. A lease has one to reach its
// nodes through, and one for as long as a pool.dask() block lasts.
#pragma once

#include <set>

#include "run/context.hpp"

namespace watchbill {

class DaskCluster {
 public:
  using OnReady = std::function<void(const std::string& contact)>;

  // With no `node`, the scheduler runs on this host. No `on_end` is called after `close`.
  DaskCluster(RunContext& run, std::optional<NodeId> node, ProcessRequest scheduler,
              Processes::OnEnd on_end);

  // The worker is told the scheduler's address as soon as there is one.
  void add_worker(ProcessRequest request, OnReady on_ready, Processes::OnEnd on_end);
  [[nodiscard]] const std::string& address() const { return address_; }

  // Ends every process. `closed` is called later, from the loop, and may destroy this object.
  void close(Action closed);

 private:
  void start(std::optional<NodeId> node, ProcessRequest request, OnReady on_ready,
             Processes::OnEnd on_end);
  void finish_closing();

  RunContext& run_;
  std::set<ProcessId> processes_;
  std::vector<ProcessId> waiting_;  // for the address
  std::string address_;
  Action closed_;
  Timer soon_{run_.loop};
};

}  // namespace watchbill
