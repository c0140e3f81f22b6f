// The parts of a lease that run on Dask: the relays through which its driver reaches other nodes,
// and the cluster of a pool.dask() block.
#include <fmt/format.h>

#include "run/lease.hpp"

namespace watchbill {

// It books nothing, and so may run on any of its node's cores.
ProcessRequest Lease::dask_request(const char* entry, NodeId node, std::string name) const {
  return {.entry = entry,
          .spec = wire::DaskSpec{.step = step_.path,
                                 .directory = directory(),
                                 .outside_driver = request_.outside_driver,
                                 .name = std::move(name)},
          .share = {.node = node},
          .log = step_.log};
}

void Lease::need_relay(NodeId node) {
  if (!relay_cluster_) {
    relay_cluster_ = std::make_unique<DaskCluster>(
        run_, driver_node_,
        dask_request("watchbill.pool.dask.relay:run_gateway", driver_node_.value_or(node), ""),
        [this](const ProcessEnd& ending) {
          fail("the Dask scheduler that joins its nodes " + ending.account());
        });
  }
  if (!relays_.try_emplace(node).second) return;
  relay_cluster_->add_worker(
      dask_request("watchbill.pool.dask.relay:run_relay", node, ""),
      [this, node](const std::string& contact) {
        relays_[node] = contact;
        for (auto& [id, slot] : slots_) {
          if (slot.share.node == node) announce(slot);
        }
      },
      [this, node](const ProcessEnd& ending) { relay_ended(node, ending); });
}

// The node's workers are cut off, so they are replaced, and their replacements start a new relay.
void Lease::relay_ended(NodeId node, const ProcessEnd& ending) {
  tell_driver_(wire::RelayLost{relays_.extract(node).mapped()});
  const auto detail = "was ended because the Dask worker of its node " + ending.account();
  for (auto& [id, slot] : slots_) {
    if (slot.share.node != node || !slot.process) continue;
    slot.contact.clear();
    run_.processes.kill(*slot.process, "signal", detail);
  }
}

// Each slot gets a Dask worker, which shares its cores and its memory limit with the pool's own.
void Lease::begin_dask_block(const std::string& scratch) {
  if (phase_ != Phase::open || slots_.empty()) return;
  const NodeId home = driver_node_.value_or(slots_.begin()->second.share.node);
  const auto request_for = [&](const char* entry, NodeId node, std::string name) {
    ProcessRequest request = dask_request(entry, node, std::move(name));
    std::get<wire::DaskSpec>(request.spec).scratch = scratch;
    return request;
  };
  block_cluster_ = std::make_unique<DaskCluster>(
      run_, home, request_for("watchbill.pool.dask.cluster:run_scheduler", home, ""),
      [this, home](const ProcessEnd& ending) { lose_dask_block(home, ending); });

  const auto unready = std::make_shared<int>();
  for (const auto& [id, slot] : slots_) {
    if (slot.draining) continue;
    const NodeId node = slot.share.node;
    ProcessRequest request =
        request_for("watchbill.pool.dask.cluster:run_worker", node,
                    fmt::format("{}-{}", run_.residents.node(node).name, slot.worker));
    auto& spec = std::get<wire::DaskSpec>(request.spec);
    spec.threads = request_.pieces_per_worker;
    spec.memory_mib = slot.share.memory;
    put_in_slot(request, slot);
    request.companion = slot.process.value_or(ProcessId{});
    ++*unready;
    block_cluster_->add_worker(
        std::move(request),
        [this, unready](const std::string&) {
          if (--*unready == 0) tell_driver_(wire::DaskReady{block_cluster_->address()});
        },
        [this, node, worker = slot.worker](const ProcessEnd& ending) {
          if (ending.cause != "node_lost") record_loss(worker, node, ending);
          lose_dask_block(node, ending);
        });
  }
}

void Lease::lose_dask_block(NodeId node, const ProcessEnd& ending) {
  tell_driver_(wire::DaskLost{{.node = run_.residents.node(node).name,
                               .cause = ending.cause,
                               .detail = ending.account(),
                               .status_block = ending.status_block}});
}

void Lease::end_dask_block() {
  after_freezing_.cancel();
  const auto ended = [this] {
    block_cluster_.reset();
    if (phase_ != Phase::open) return finish_closing();
    run_.tell_scheduler(LeaseFrozen{id_, false});
    tell_driver_(wire::DaskClosed{});
  };
  block_cluster_ ? block_cluster_->close(ended) : ended();
}

}  // namespace watchbill
