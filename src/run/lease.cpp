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
             TellDriver tell_driver)
    : run_(run),
      id_(step),
      step_(run.plan.step(step)),
      request_(*step_.request.pool),
      engine_(engine),
      driver_node_(driver_node),
      tell_driver_(std::move(tell_driver)) {}

Json Lease::memory_per_worker() const {
  if (!step_.request.memory || slots_.empty()) return nullptr;
  return slots_.begin()->second.share.memory;
}

Json Lease::terms() {
  Json nodes = Json::array();
  for (const Node& node : run_.residents.nodes()) {
    nodes.push_back({{"name", node.name},
                     {"cores", node.hardware.cores.size()},
                     {"memory_mib", node.hardware.memory},
                     {"gpus", node.hardware.gpus.devices.size()}});
  }
  return {{"engine", engine_name(engine_)},
          {"workers", request_.workers.target},
          {"min_workers", request_.workers.minimum},
          {"cores_per_worker", request_.cores_per_worker},
          {"pieces_per_worker", request_.pieces_per_worker},
          {"retries", request_.retries},
          {"memory_per_worker_mib", memory_per_worker()},
          {"gpus", step_.request.gpus.target},
          {"granted", slots_.size()},
          {"nodes", std::move(nodes)},
          {"key", run_.residents.key()},
          {"origin", run_.origin}};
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
                                  .memory_per_worker_mib = memory_per_worker().get<Nullable<MiB>>(),
                                  .nodes = {nodes.begin(), nodes.end()}});
  for (const auto& [id, slot] : slots_) slot_worker(id);
}

void Lease::grant(SlotId id, Share share) {
  if (phase_ > Phase::open) return;
  slots_[id] = {.share = std::move(share), .since = monotonic_now()};
  if (phase_ == Phase::open) slot_worker(id);
}

void Lease::drain(SlotId id) {
  const auto found = slots_.find(id);
  if (found == slots_.end()) return run_.tell_scheduler(WorkerReturned{id_, id});
  Slot& slot = found->second;
  slot.draining = true;
  if (slot.joined) return tell_driver_({{"type", "drain"}, {"worker", slot.worker}});
  dismiss(id, Slot::Fate::go_back);
}

void Lease::hear_driver(const Json& message) {
  const std::string type = message["type"];
  if (type == "close_lease") {
    cost_ = message.value("cost", Json::object());
    close([this] { tell_driver_({{"type", "lease_closed"}, {"cost", cost_}}); });
  } else if (phase_ != Phase::open) {
    return;
  } else if (type == "demand") {
    run_.tell_scheduler(DemandChanged{id_, message["workers"]});
  } else if (type == "stuck") {
    stuck_ = message["stuck"];
  } else if (type == "use_dask" || type == "end_dask") {
    dask_wanted_ = frozen_ = type == "use_dask";
    run_.tell_scheduler(LeaseFrozen{id_, frozen_});
    renew_dask_workers();
  } else if (const auto id = slot_of(message.value("worker", 0))) {
    if (type == "return_worker") return dismiss(*id, Slot::Fate::go_back);
    run_.processes.kill(*slots_[*id].process, message["cause"],
                        message.value("detail", "was killed"));
  }
}

Json Lease::spec_fields(const char* role, NodeId node) {
  Json fields{
      {"role", role},
      {"step", step_.path},
      {"directory", (run_.plan.work_dir / (request_.outside_driver ? "" : step_.path)).string()}};
  fields["outside_driver"] = request_.outside_driver;
  if (engine_ == Engine::dask) {
    fields["host"] = run_.residents.node(node).address;
    fields["key"] = run_.residents.key();
  }
  return fields;
}

void Lease::slot_worker(SlotId id) {
  Slot& slot = slots_.at(id);
  const bool dask = engine_ == Engine::dask;
  const int earlier = std::exchange(slot.worker, ++workers_started_);
  slot.generation = dask ? generation_ : 0;
  slot.fate = Slot::Fate::stay;

  ProcessSpec spec{.entry = "watchbill.pool.worker:run_worker",
                   .fields = spec_fields("worker", slot.share.node),
                   .share = slot.share,
                   .declared = step_.request.memory.has_value(),
                   .threads = request_.cores_per_worker,
                   .log = step_.log,
                   .shared = step_.request.shared,
                   .stop_patience = worker_stop_patience};
  if (dask) spec.imports = {"watchbill.pool.dask_worker"};
  spec.fields.update({{"worker", slot.worker},
                      {"engine", engine_name(engine_)},
                      {"pieces_per_worker", request_.pieces_per_worker},
                      {"cores", slot.share.cores.size()},
                      {"memory_declared", spec.declared}});
  slot.process = run_.processes.start(
      std::move(spec),
      [this, id](Json message) {
        if (message["type"] == "ready") return worker_ready(id, message);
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

void Lease::worker_ready(SlotId id, const Json& message) {
  Slot& slot = slots_.at(id);
  if (slot.fate != Slot::Fate::stay) return;
  slot.joined = true;
  slot.failed_starts = 0;
  const Node& node = run_.residents.node(slot.share.node);
  tell_driver_({{"type", "worker_joined"},
                {"worker", slot.worker},
                {"engine", engine_name(slot.generation == 0 ? Engine::embedded : Engine::dask)},
                {"node", node.name},
                {"pid", message["pid"]},
                {"cpus", cpus_of(node.hardware, slot.share.cores)},
                {"gpus", slot.share.gpus},
                {"gpu_devices", run_.processes.gpu_devices(slot.share)},
                {"memory_mib", step_.request.memory ? Json(slot.share.memory) : Json()},
                {"contact", message["contact"]}});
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
      tell_driver_({{"type", "worker_retired"}, {"worker", slot.worker}});
    }
  }
  slot.joined = false;

  if (slot.fate == Slot::Fate::go_back || slot.draining || ending.cause == "node_lost") {
    vacate(id);
  } else if (slot.fate == Slot::Fate::retire ||
             ((!frozen_ || dask_wanted_) && slot.failed_starts < most_failed_starts)) {
    slot_worker(id);
  }
}

void Lease::report_loss(Slot& slot, const ProcessEnd& ending) {
  const auto& node = run_.residents.node(slot.share.node).name;
  const auto detail = ending.account();
  Json loss{{"worker", slot.worker}, {"node", node}, {"cause", ending.cause}, {"detail", detail}};
  ++workers_lost_;
  loss["pieces"] = ending.status_block.is_null() ? Json::array() : ending.status_block["running"];
  run_.record(
      events::WorkerLost{step_.path, slot.worker, node, ending.cause, detail, loss["pieces"]});
  if (slot.joined) {
    loss.update({{"type", "worker_lost"}, {"status_block", ending.status_block}});
    tell_driver_(std::move(loss));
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
  slot_worker(id);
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

std::optional<SlotId> Lease::slot_of(int worker) const {
  for (const auto& [id, slot] : slots_) {
    if (slot.worker == worker && slot.process) return id;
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
  tell_driver_({{"type", "lease_final"}});
}

void Lease::fail(const std::string& error) {
  tell_driver_({{"type", "lease_failed"}, {"error", error}});
}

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
  const Seconds busy = cost_.value("busy_seconds", 0.0);
  cost_.update({{"start_seconds", start_seconds_.value_or(closing_at_ - opened_at_)},
                {"stop_seconds", monotonic_now() - closing_at_},
                {"core_seconds", core_seconds_},
                {"busy_seconds", busy},
                {"idle_core_seconds", std::max(core_seconds_ - busy, 0.0)},
                {"bytes_moved", cost_.value("bytes_moved", std::int64_t{0})},
                {"pieces", cost_.value("pieces", std::int64_t{0})},
                {"workers_lost", workers_lost_},
                {"peak_worker_memory_mib", peaks_.empty() ? 0 : std::ranges::max(peaks_)}});
  run_.record(events::LeaseClosed{step_.path, cost_.get<events::LeaseCost>()});
  for (const auto& closed : std::exchange(on_closed_, {})) closed();
}

MiB Lease::peak_memory() const {
  auto peaks = peaks_;
  std::ranges::sort(peaks, std::greater());
  peaks.resize(std::min<std::size_t>(peaks.size(), request_.workers.target));
  return std::reduce(peaks.begin(), peaks.end());
}

}  // namespace watchbill
