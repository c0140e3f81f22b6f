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

void Lease::open() {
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
    dask_wanted_ = frozen_ = dask->wanted;
    run_.tell_scheduler(LeaseFrozen{id_, frozen_});
    renew_dask_workers();
  } else if (const auto returned = wire::as<wire::ReturnWorker>(message)) {
    if (const auto id = slot_of(returned->worker)) dismiss(*id, Slot::Fate::go_back);
  } else if (const auto kill = wire::as<wire::KillWorker>(message)) {
    const auto id = slot_of(kill->worker);
    if (id) run_.processes.kill(*slots_[*id].process, kill->cause, kill->detail);
  }
}

std::string Lease::directory() const {
  return run_.plan.work_dir / (request_.outside_driver ? "" : step_.path);
}

wire::DaskEndpoint Lease::dask_endpoint(NodeId node) {
  return {run_.residents.node(node).address, run_.residents.key()};
}

void Lease::start_worker(SlotId id) {
  Slot& slot = slots_.at(id);
  const bool dask = engine_ == Engine::dask;
  const int earlier = std::exchange(slot.worker, ++workers_started_);
  slot.generation = dask ? generation_ : 0;
  slot.fate = Slot::Fate::stay;

  wire::WorkerSpec spec{.step = step_.path,
                        .directory = directory(),
                        .outside_driver = request_.outside_driver,
                        .worker = slot.worker,
                        .pieces_per_worker = request_.pieces_per_worker,
                        .cores = static_cast<int>(slot.share.cores.size()),
                        .memory_mib = slot.share.memory};
  if (dask) spec.dask = dask_endpoint(slot.share.node);
  ProcessRequest request{.entry = "watchbill.pool.worker:run_worker",
                         .spec = std::move(spec),
                         .share = slot.share,
                         .declared = step_.request.memory.has_value(),
                         .threads = request_.cores_per_worker,
                         .log = step_.log,
                         .shared = step_.request.shared,
                         .stop_patience = worker_stop_patience};
  if (dask) request.imports = {"watchbill.pool.dask_worker"};
  slot.process = run_.processes.start(
      std::move(request),
      [this, id](Json message) {
        if (const auto ready = wire::as<wire::Listening>(message)) worker_ready(id, ready->contact);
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

void Lease::worker_ready(SlotId id, const std::string& contact) {
  Slot& slot = slots_.at(id);
  if (slot.fate != Slot::Fate::stay) return;
  slot.joined = true;
  slot.failed_starts = 0;
  const Node& node = run_.residents.node(slot.share.node);
  tell_driver_(wire::WorkerJoined{
      .worker = slot.worker_id(),
      .engine = engine_name(slot.generation == 0 ? Engine::embedded : Engine::dask),
      .node = node.name,
      .cpus = cpus_of(node.hardware, slot.share.cores),
      .gpus = run_.processes.gpu_devices(slot.share),
      .contact = contact});
  if (!start_seconds_ && all_joined()) start_seconds_ = monotonic_now() - opened_at_;
  announce_dask();
}

void Lease::worker_ended(SlotId id, const ProcessEnd& ending) {
  Slot& slot = slots_.at(id);
  slot.process.reset();
  slot.peak = std::max(slot.peak, ending.peak);
  if (slot.fate == Slot::Fate::stay) {
    report_loss(slot, ending);
  } else {
    run_.record(events::WorkerReturned{step_.path, slot.worker});
    if (slot.fate == Slot::Fate::retire && slot.joined) {
      tell_driver_(wire::WorkerRetired{slot.worker_id()});
    }
  }
  slot.joined = false;

  if (slot.fate == Slot::Fate::go_back || slot.draining || ending.cause == "node_lost") {
    vacate(id);
  } else if (slot.fate == Slot::Fate::retire ||
             ((!frozen_ || dask_wanted_) && slot.failed_starts < most_failed_starts)) {
    start_worker(id);
  }
}

void Lease::report_loss(Slot& slot, const ProcessEnd& ending) {
  const auto& node = run_.residents.node(slot.share.node).name;
  const auto detail = ending.account();
  ++workers_lost_;
  const auto running = ending.status_block.value_or(wire::LastStatus{}).running;
  run_.record(events::WorkerLost{
      step_.path, slot.worker, node, ending.cause, detail, {running.begin(), running.end()}});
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
  // Dask would quietly compute again whatever the worker held.
  if (frozen_ && !dask_wanted_ && dask_scheduler_) {
    write_off_dask_scheduler();
    run_.processes.kill(*dask_scheduler_, "cancelled", "was ended after a worker was lost");
  }
}

void Lease::dismiss(SlotId id, Slot::Fate fate) {
  Slot& slot = slots_.at(id);
  slot.fate = std::max(slot.fate, fate);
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
  announce_dask();
  finish_closing();
}

std::optional<SlotId> Lease::slot_of(WorkerId worker) const {
  for (const auto& [id, slot] : slots_) {
    if (slot.worker_id() == worker && slot.process) return id;
  }
  return std::nullopt;
}

bool Lease::all_joined() const {
  return std::ranges::all_of(slots_, [](const auto& entry) {
    return entry.second.joined && entry.second.fate == Slot::Fate::stay;
  });
}

bool Lease::stuck() const { return stuck_ && phase_ == Phase::open && (frozen_ || all_joined()); }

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
  if (dask_scheduler_) run_.processes.kill(*dask_scheduler_, "cancelled", "was dismissed");
  for (const auto& entry : std::map(slots_)) dismiss(entry.first, Slot::Fate::go_back);
  finish_closing();
}

void Lease::finish_closing() {
  if (phase_ != Phase::closing || !slots_.empty() || dask_scheduler_) return;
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
