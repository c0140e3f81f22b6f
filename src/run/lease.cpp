#include "run/lease.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>

namespace watchbill {
namespace {

constexpr int most_failed_starts = 5;  // in a row, in one slot
constexpr Seconds worker_stop_patience = 1;

}  // namespace

Lease::Lease(RunContext& run, StepId step, Engine engine, std::optional<NodeId> driver_node,
             TellProcess tell_driver)
    : run_(run),
      id_(step),
      step_(run.plan.step(step)),
      request_(*step_.request.pool),
      engine_(engine),
      driver_node_(driver_node),
      tell_driver_(std::move(tell_driver)) {}

std::optional<MiB> Lease::memory_per_worker() const {
  if (!step_.request.memory || slots_.empty()) return std::nullopt;
  return slots_.begin()->second.share.memory;
}

MiB Lease::total_memory() const {
  const auto part = memory_per_worker();  // which was rounded down
  if (!part) return 0;
  return std::min(step_.request.memory->target, (*part + 1) * (request_.workers.target + 1));
}

wire::LeaseTerms Lease::terms() {
  wire::LeaseTerms terms{.engine = engine_name(engine_),
                         .workers = request_.workers.target,
                         .min_workers = request_.workers.minimum,
                         .granted = static_cast<int>(slots_.size()),
                         .cores_per_worker = request_.cores_per_worker,
                         .pieces_per_worker = request_.pieces_per_worker,
                         .retries = request_.retries,
                         .gpus = step_.request.gpus.target,
                         .key = run_.residents.key(),
                         .origin = run_.origin};
  if (!request_.outside_driver) terms.step = step_.path;
  terms.memory_per_worker = memory_per_worker();
  for (const Node& node : run_.residents.nodes()) {
    terms.nodes.push_back({node.name, static_cast<int>(node.hardware.cores.size()),
                           node.hardware.memory,
                           static_cast<int>(node.hardware.gpus.devices.size())});
  }
  return terms;
}

void Lease::open(ProcessId driver) {
  driver_ = driver;
  phase_ = Phase::open;
  opened_at_ = monotonic_now();
  std::set<std::string> nodes;
  for (const auto& [id, slot] : slots_) nodes.insert(run_.residents.node(slot.share.node).name);
  run_.record(events::LeaseOpened{.step = step_.path,
                                  .engine = engine_name(engine_),
                                  .workers = static_cast<int>(slots_.size()),
                                  .target = request_.workers.target,
                                  .minimum = request_.workers.minimum,
                                  .cores_per_worker = request_.cores_per_worker,
                                  .memory_per_worker_mib = memory_per_worker(),
                                  .nodes = {nodes.begin(), nodes.end()}});
  for (const auto& [id, slot] : slots_) start_worker(id);
}

void Lease::grant(SlotId id, Share share) {
  if (phase_ > Phase::open) return;
  slots_[id] = {.share = std::move(share), .since = monotonic_now()};
  if (phase_ == Phase::open) start_worker(id);
}

void Lease::drain(SlotId id) {
  const auto found = slots_.find(id);
  if (found == slots_.end()) return run_.tell_scheduler(WorkerReturned{id_, id});
  Slot& slot = found->second;
  slot.draining = true;
  if (slot.joined) return tell_driver_(wire::Drain{slot.worker_id()});
  dismiss(id, Slot::Fate::go_back);
}

void Lease::hear_driver(const Json& message) {
  if (const auto closing = wire::as<wire::CloseLease>(message)) {
    cost_ = closing->cost;
    close([this] { tell_driver_(wire::CloseLease{cost_}); });
  } else if (phase_ != Phase::open) {
    return;
  } else if (const auto demand = wire::as<wire::Demand>(message)) {
    run_.tell_scheduler(DemandChanged{id_, demand->workers});
  } else if (const auto waiting = wire::as<wire::Stuck>(message)) {
    stuck_ = waiting->stuck;
  } else if (const auto dask = wire::as<wire::UseDask>(message)) {
    if (!dask->scratch) return end_dask_block();
    run_.tell_scheduler(LeaseFrozen{id_, true});
    after_freezing_.after(0, [this, scratch = *dask->scratch] { begin_dask_block(scratch); });
  } else if (auto question = wire::as<wire::AskDigests>(message)) {
    find_digests(std::move(*question));
  } else if (const auto returned = wire::as<wire::ReturnWorker>(message)) {
    const auto fate = returned->replace ? Slot::Fate::retire : Slot::Fate::go_back;
    if (const auto id = slot_of(returned->worker)) dismiss(*id, fate);
  } else if (const auto kill = wire::as<wire::KillWorker>(message)) {
    const auto id = slot_of(kill->worker);
    if (id) run_.processes.kill(*slots_[*id].process, kill->cause, kill->detail);
  }
}

std::string Lease::directory() const {
  return run_.plan.work_dir / (request_.outside_driver ? "" : step_.path);
}

// Any node will do, since they have all imported the same modules.
void Lease::find_digests(wire::AskDigests question) {
  if (slots_.empty() || digester_) return tell_driver_(wire::Digests{});
  digester_ =
      run_.processes.start({.entry = "watchbill.pool.state.variables:digests_of",
                            .spec = wire::DigestSpec{step_.path, std::move(question.variables)},
                            .share = {.node = slots_.begin()->second.share.node},
                            .log = step_.log},
                           nullptr, [this](const ProcessEnd& ending) {
                             digester_.reset();
                             wire::Digests answer;
                             if (ending.returned) ending.value.get_to(answer.digests);
                             tell_driver_(answer);
                             finish_closing();
                           });
}

void Lease::put_in_slot(ProcessRequest& request, const Slot& slot) const {
  request.share = slot.share;
  request.declared = step_.request.memory.has_value();
  request.threads = request_.cores_per_worker;
  request.shared = step_.request.shared;
  request.stop_patience = worker_stop_patience;
  request.driver = driver_;
}

void Lease::start_worker(SlotId id) {
  Slot& slot = slots_.at(id);
  slot_of_worker_.push_back(id);
  const int earlier = std::exchange(slot.worker, static_cast<int>(slot_of_worker_.size()));
  slot.fate = Slot::Fate::stay;
  if (engine_ == Engine::dask) need_relay(slot.share.node);

  ProcessRequest request{
      .entry = "watchbill.pool.worker:run_worker",
      .spec = wire::WorkerSpec{.step = step_.path,
                               .directory = directory(),
                               .outside_driver = request_.outside_driver,
                               .worker = slot.worker,
                               .pieces_per_worker = request_.pieces_per_worker,
                               .cores = static_cast<int>(slot.share.cores.size()),
                               .memory_mib = slot.share.memory},
      .log = step_.log};
  put_in_slot(request, slot);
  slot.process = run_.processes.start(
      std::move(request),
      [this, &slot](Json message) {
        if (const auto ready = wire::as<wire::Listening>(message)) {
          slot.contact = ready->contact;
          announce(slot);
        }
        if (message["type"] == "event") record_from_process(run_, step_, std::move(message));
      },
      [this, id](const ProcessEnd& ending) { worker_ended(id, ending); });
  events::WorkerStarted started{.step = step_.path,
                                .worker = slot.worker,
                                .node = run_.residents.node(slot.share.node).name,
                                .cores = slot.share.cores,
                                .gpus = slot.share.gpus,
                                .memory = slot.share.memory};
  if (earlier != 0) started.replaces = earlier;
  run_.record(started);
}

// Tells the driver of the worker, once it is listening and can be reached.
void Lease::announce(Slot& slot) {
  if (slot.fate != Slot::Fate::stay || slot.joined || slot.contact.empty()) return;
  const Node& node = run_.residents.node(slot.share.node);
  wire::WorkerJoined joined{.worker = slot.worker_id(),
                            .node = node.name,
                            .cpus = cpus_of(node.hardware, slot.share.cores),
                            .gpus = run_.processes.gpu_devices(slot.share),
                            .contact = slot.contact};
  if (engine_ == Engine::dask) {
    const auto relay = relays_.find(slot.share.node);
    if (relay == relays_.end() || relay->second.empty()) return;
    joined.relay = relay->second;
  }
  set_joined(slot, true);
  slot.failed_starts = 0;
  tell_driver_(joined);
  if (!start_seconds_ && all_joined()) start_seconds_ = monotonic_now() - opened_at_;
}

void Lease::set_joined(Slot& slot, bool joined) {
  if (std::exchange(slot.joined, joined) != joined) joined ? ++joined_ : --joined_;
}

void Lease::worker_ended(SlotId id, const ProcessEnd& ending) {
  Slot& slot = slots_.at(id);
  slot.process.reset();
  slot.contact.clear();
  slot.peak = std::max(slot.peak, ending.peak);
  if (slot.fate == Slot::Fate::stay) {
    report_loss(slot, ending);
  } else {
    run_.record(events::WorkerReturned{step_.path, slot.worker});
  }
  set_joined(slot, false);

  if (slot.fate == Slot::Fate::go_back || slot.draining || ending.cause == "node_lost") {
    vacate(id);
  } else if (slot.failed_starts < most_failed_starts) {
    start_worker(id);
  }
}

void Lease::report_loss(Slot& slot, const ProcessEnd& ending) {
  const auto& node = run_.residents.node(slot.share.node).name;
  const auto detail = ending.account();
  record_loss(slot.worker, slot.share.node, ending);
  if (slot.joined) {
    tell_driver_(
        wire::WorkerLoss{slot.worker_id(), node, ending.cause, detail, ending.status_block});
  } else if (ending.cause != "node_lost") {
    // An error of its own would only come again.
    slot.failed_starts += ending.refusal.empty() ? 1 : most_failed_starts;
    if (slot.failed_starts >= most_failed_starts) {
      fail(fmt::format("no worker could be started on {}: the last {}", node, detail));
    }
  }
}

void Lease::record_loss(int worker, NodeId node, const ProcessEnd& ending) {
  ++workers_lost_;
  const auto running = ending.status_block.value_or(wire::LastStatus{}).running;
  run_.record(events::WorkerLost{step_.path,
                                 worker,
                                 run_.residents.node(node).name,
                                 ending.cause,
                                 ending.account(),
                                 {running.begin(), running.end()}});
}

void Lease::dismiss(SlotId id, Slot::Fate fate) {
  Slot& slot = slots_.at(id);
  slot.fate = std::max(slot.fate, fate);
  set_joined(slot, false);
  if (slot.process) return run_.processes.kill(*slot.process, "cancelled", "was dismissed");
  if (slot.fate == Slot::Fate::go_back) return vacate(id);
  start_worker(id);
}

void Lease::vacate(SlotId id) {
  const Slot slot = std::move(slots_.extract(id).mapped());
  core_seconds_ += (monotonic_now() - slot.since) * static_cast<double>(slot.share.cores.size());
  peaks_.push_back(slot.peak);
  if (slot.draining && run_.residents.node(slot.share.node).channel) {
    run_.tell_scheduler(WorkerReturned{id_, id});
  }
  finish_closing();
}

std::optional<SlotId> Lease::slot_of(WorkerId worker) const {
  const auto found = slots_.find(slot_of_worker_.at(index(worker) - 1));
  if (found == slots_.end()) return std::nullopt;
  const bool is_there = found->second.worker_id() == worker && found->second.process;
  return is_there ? std::optional(found->first) : std::nullopt;
}

bool Lease::stuck() const { return stuck_ && phase_ == Phase::open && all_joined(); }

void Lease::give_no_more() {
  stuck_ = false;
  tell_driver_(wire::LeaseFinal{});
}

void Lease::fail(const std::string& error) { tell_driver_(wire::LeaseFailed{error}); }

void Lease::close(Action closed) {
  if (phase_ == Phase::closed) return closed();
  on_closed_.push_back(std::move(closed));
  if (std::exchange(phase_, Phase::closing) == Phase::closing) return;
  closing_at_ = monotonic_now();
  run_.tell_scheduler(LeaseFrozen{id_, false});
  run_.tell_scheduler(DemandChanged{id_, 0});
  if (digester_) run_.processes.kill(*digester_, "cancelled", "was dismissed");
  if (relay_cluster_) {
    relay_cluster_->close([this] {
      relay_cluster_.reset();
      finish_closing();
    });
  }
  for (const auto& entry : std::map(slots_)) dismiss(entry.first, Slot::Fate::go_back);
  end_dask_block();
}

void Lease::finish_closing() {
  if (phase_ != Phase::closing || !slots_.empty()) return;
  if (relay_cluster_ || block_cluster_ || digester_) return;
  phase_ = Phase::closed;
  cost_.start_seconds = start_seconds_.value_or(closing_at_ - opened_at_);
  cost_.stop_seconds = monotonic_now() - closing_at_;
  cost_.set_core_seconds(core_seconds_);
  cost_.workers_lost = workers_lost_;
  cost_.peak_worker_memory_mib = peaks_.empty() ? 0 : std::ranges::max(peaks_);
  run_.record(events::LeaseClosed{step_.path, cost_});
  for (const auto& closed : std::exchange(on_closed_, {})) closed();
}

MiB Lease::peak_memory() const {
  auto peaks = peaks_;
  std::ranges::sort(peaks, std::greater());
  peaks.resize(std::min<std::size_t>(peaks.size(), request_.workers.target));
  return std::reduce(peaks.begin(), peaks.end());
}

}  // namespace watchbill
