#include "run/dask_cluster.hpp"

namespace watchbill {

DaskCluster::DaskCluster(RunContext& run, std::optional<NodeId> node, ProcessRequest scheduler,
                         Processes::OnEnd on_end)
    : run_(run) {
  const auto on_ready = [this](const std::string& address) {
    address_ = address;
    for (const ProcessId worker : std::exchange(waiting_, {})) {
      run_.processes.send(worker, wire::DaskReady{address_});
    }
  };
  start(node, std::move(scheduler), on_ready, std::move(on_end));
}

void DaskCluster::add_worker(ProcessRequest request, OnReady on_ready, Processes::OnEnd on_end) {
  const NodeId node = request.share.node;
  start(node, std::move(request), std::move(on_ready), std::move(on_end));
  const ProcessId worker = *processes_.rbegin();
  if (address_.empty()) return waiting_.push_back(worker);
  run_.processes.send(worker, wire::DaskReady{address_});
}

void DaskCluster::start(std::optional<NodeId> node, ProcessRequest request, OnReady on_ready,
                        Processes::OnEnd on_end) {
  auto& spec = std::get<wire::DaskSpec>(request.spec);
  spec.key = run_.residents.key();
  spec.host = node ? run_.residents.node(*node).address : run_.residents.own_address();
  const auto id = std::make_shared<ProcessId>();
  auto hear = [this, on_ready = std::move(on_ready)](const Json& message) {
    const auto ready = wire::as<wire::Listening>(message);
    if (ready && !closed_) on_ready(ready->contact);
  };
  auto ended = [this, id, on_end = std::move(on_end)](const ProcessEnd& ending) {
    processes_.erase(*id);
    closed_ ? finish_closing() : on_end(ending);
  };
  *id = node ? run_.processes.start(std::move(request), hear, ended)
             : run_.processes.start_here(run_.python, std::move(request), hear, ended);
  processes_.insert(*id);
}

void DaskCluster::close(Action closed) {
  closed_ = std::move(closed);
  for (const ProcessId id : processes_) run_.processes.kill(id, "cancelled", "was dismissed");
  finish_closing();
}

void DaskCluster::finish_closing() {
  if (processes_.empty()) soon_.after(0, closed_);
}

}  // namespace watchbill
