#include "run/processes.hpp"

#include <fmt/format.h>

namespace watchbill {
namespace {

ProcessEnd lost_with(const Node& node, const std::string& reason) {
  return {.cause = "node_lost", .detail = fmt::format("was lost with {}: {}", node.name, reason)};
}

}  // namespace

Processes::Processes(Loop& loop, const Plan& plan, Residents& residents, Record record)
    : loop_(loop), plan_(plan), residents_(residents), record_(std::move(record)) {}

ProcessId Processes::add(NodeId node, OnMessage on_message, OnEnd on_end) {
  const auto id = static_cast<ProcessId>(++started_);
  processes_[id] = {node, std::move(on_message), std::move(on_end)};
  if (!residents_.node(node).channel) end_soon(id, lost_with(residents_.node(node), "it is gone"));
  return id;
}

ProcessId Processes::start(ProcessSpec spec, OnMessage on_message, OnEnd on_end) {
  const ProcessId id = add(spec.share.node, std::move(on_message), std::move(on_end));
  for (const SharedId shared : spec.shared) load(spec.share.node, shared, spec);
  processes_[id].waiting = std::move(spec);
  fork_when_loaded(id);
  return id;
}

ProcessId Processes::watch(const std::string& marker, const Share& share, bool declared,
                           ProcessId companion, OnEnd on_end) {
  const ProcessId id = add(share.node, nullptr, std::move(on_end));
  residents_.send(share.node, {{"type", "watch"},
                               {"process", id},
                               {"marker", marker},
                               {"companion", companion},
                               {"memory", share.memory},
                               {"declared", declared}});
  return id;
}

void Processes::fork_when_loaded(ProcessId id) {
  Process& process = processes_.at(id);
  if (!process.waiting) return;
  for (const SharedId shared : process.waiting->shared) {
    const Load& load = loads_.at({process.node, shared});
    if (!load.done) return;
    if (!load.error.empty()) {
      process.waiting.reset();
      return end_soon(id, {.cause = "exit", .detail = "did not start", .refusal = load.error});
    }
  }
  residents_.send(process.node, fork_order(id, *std::exchange(process.waiting, std::nullopt)));
  for (auto& message : std::exchange(process.unsent, {})) send(id, std::move(message));
}

std::vector<std::string> Processes::gpu_devices(const Share& share) const {
  std::vector<std::string> devices;
  devices.reserve(share.gpus.size());
  for (const int gpu : share.gpus) {
    devices.push_back(residents_.node(share.node).hardware.gpus.devices.at(gpu));
  }
  return devices;
}

Json Processes::fork_order(ProcessId id, ProcessSpec spec) const {
  const Node& node = residents_.node(spec.share.node);
  Json& fields = spec.fields;
  fields["node"] = node.name;
  fields["cpus"] = cpus_of(node.hardware, spec.share.cores);
  fields["gpus"] = gpu_devices(spec.share);
  fields["threads"] = spec.threads;
  fields["memory_mib"] = spec.share.memory;
  fields["log"] = spec.log.empty() ? Json() : Json(spec.log.string());
  for (const auto& [name, value] : gpu_mask(node.hardware.gpus, spec.share.gpus)) {
    fields["environment"][name] = or_null(value);
  }
  Json keys = Json::array();
  MiB shared_size = 0;
  for (const SharedId shared : spec.shared) {
    keys.push_back(plan_.shared[index(shared)].key);
    shared_size += plan_.shared[index(shared)].memory;
  }
  spec.imports.push_back(spec.entry.substr(0, spec.entry.find(':')));
  const Json loads = fields.value("loads", Json());
  return {{"type", "fork"},
          {"process", id},
          {"entry", spec.entry},
          {"imports", spec.imports},
          {"memory", spec.share.memory},
          {"declared", spec.declared},
          {"stop_patience", spec.stop_patience},
          {"shared", std::move(keys)},
          {"shared_mib", shared_size},
          {"loads", loads},
          {"spec", std::move(fields)}};
}

// The loader borrows the cores of the process that waits for it. For a moment it holds the value
// twice.
void Processes::load(NodeId node, SharedId shared, const ProcessSpec& wanted_by) {
  if (loads_.contains({node, shared})) return;
  const SharedInput& input = plan_.shared[index(shared)];
  ProcessSpec spec{
      .entry = "watchbill.process.shared_values:run_loader",
      .fields = {{"role", "loader"},
                 {"loads", input.key},
                 {"name", input.name},
                 {"recipe", input.recipe}},
      .share = {.node = node, .cores = wanted_by.share.cores, .memory = 2 * input.memory},
      .log = wanted_by.log};
  const auto loaded = [this, node, shared, &input,
                       began = monotonic_now()](const ProcessEnd& ending) {
    const auto found = loads_.find({node, shared});
    if (found == loads_.end() || processes_.contains(found->second.loader)) return;  // dropped
    found->second.done = true;
    const auto& name = residents_.node(node).name;
    if (ending.returned) {
      record_(events::SharedLoaded{input.name, name, input.memory, monotonic_now() - began});
    } else {
      found->second.error =
          fmt::format("the shared input {} could not be loaded on {}: {}", input.name, name,
                      ending.refusal.empty() ? "its loader " + ending.detail : ending.refusal);
    }
    if (!residents_.node(node).channel) return;
    for (const ProcessId id : on_node(node)) fork_when_loaded(id);
  };
  loads_[{node, shared}].loader = start(std::move(spec), nullptr, loaded);
}

void Processes::drop_shared(NodeId node, SharedId shared) {
  const auto load = loads_.extract({node, shared});
  if (!load) return;
  kill(load.mapped().loader, "cancelled", "was no longer needed");
  residents_.send(node, {{"type", "drop"}, {"key", plan_.shared[index(shared)].key}});
}

void Processes::send(ProcessId id, Json message) {
  const auto found = processes_.find(id);
  if (found == processes_.end()) return;
  if (found->second.waiting) return found->second.unsent.push_back(std::move(message));
  residents_.send(found->second.node,
                  {{"type", "to"}, {"process", id}, {"message", std::move(message)}});
}

void Processes::kill(ProcessId id, const std::string& cause, const std::string& detail) {
  const auto found = processes_.find(id);
  if (found == processes_.end()) return;
  if (std::exchange(found->second.waiting, std::nullopt)) {
    return end_soon(id, {.cause = cause, .detail = detail});
  }
  residents_.send(found->second.node,
                  {{"type", "kill"}, {"process", id}, {"cause", cause}, {"detail", detail}});
}

void Processes::heard(Json message) {
  const auto id = message["process"].get<ProcessId>();
  const auto found = processes_.find(id);
  if (found == processes_.end()) return;
  Process& process = found->second;
  if (message["type"] == "ended") {
    end(id, {.cause = message["cause"],
             .detail = message["detail"],
             .status = message["status"].get<int>(),
             .pid = message["pid"],
             .peak = message["peak_mib"],
             .status_block = std::move(message["status_block"])});
  } else if (message["message"]["type"] == "result") {
    process.result = std::move(message["message"]);
  } else if (process.on_message) {
    process.on_message(std::move(message["message"]));
  }
}

void Processes::node_lost(NodeId node, const std::string& reason) {
  for (const ProcessId id : on_node(node)) end(id, lost_with(residents_.node(node), reason));
}

void Processes::end_soon(ProcessId id, ProcessEnd ending) {
  loop_.post([this, id, ending = std::move(ending)] { end(id, ending); });
}

void Processes::end(ProcessId id, ProcessEnd ending) {
  const auto entry = processes_.extract(id);
  if (!entry) return;
  Json& result = entry.mapped().result;
  if (result.contains("value")) {
    ending.returned = true;
    ending.value = std::move(result["value"]);
  } else if (result.contains("cause")) {
    const std::string hint = result["hint"];
    ending.refusal = result["cause"].get<std::string>() + (hint.empty() ? "" : "; " + hint);
  }
  entry.mapped().on_end(ending);
}

std::vector<ProcessId> Processes::on_node(NodeId node) const {
  std::vector<ProcessId> ids;
  for (const auto& [id, process] : processes_) {
    if (process.node == node) ids.push_back(id);
  }
  return ids;
}

}  // namespace watchbill
