#include "run/processes.hpp"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/process_tree.hpp"
#include "base/refusal.hpp"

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

ProcessId Processes::start(ProcessRequest request, OnMessage on_message, OnEnd on_end) {
  const ProcessId id = add(request.share.node, std::move(on_message), std::move(on_end));
  for (const SharedId shared : request.shared) load(request.share.node, shared, request);
  processes_[id].waiting = std::move(request);
  fork_when_loaded(id);
  return id;
}

ProcessId Processes::start_here(const Interpreter& python, ProcessRequest request,
                                OnMessage on_message, OnEnd on_end) {
  auto [ours, theirs] = socket_pair();
  const pid_t pid = checked(python.fork(), "forking");
  if (pid == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    reset_signals();
    close_other_descriptors(theirs.get());
    const wire::ProcessStart start{request.entry, std::move(request.spec), {}, theirs.get()};
    try {
      python.call("watchbill.process.place:run_process", start);
    } catch (const Refusal&) {
      _exit(1);
    }
    _exit(0);
  }
  const auto id = static_cast<ProcessId>(++started_);
  processes_[id] = {.on_message = std::move(on_message), .on_end = std::move(on_end), .pid = pid};
  local_channel(loop_, std::move(ours))
      ->listen([this, id](Json message) { heard({id, std::move(message)}); },
               [this, id](const std::string&) { reap(id); });
  return id;
}

void Processes::reap(ProcessId id) {
  const pid_t pid = processes_.at(id).pid;
  int status = 0;
  ::kill(pid, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
  end(id, {WIFSIGNALED(status) ? "signal" : "exit", describe_exit(status), status, pid});
}

ProcessId Processes::watch(const std::string& marker, const Share& share, bool declared,
                           ProcessId companion, OnEnd on_end) {
  const ProcessId id = add(share.node, nullptr, std::move(on_end));
  residents_.send(
      share.node,
      wire::WatchRanks{
          id, marker, {.memory = share.memory, .declared = declared, .companion = companion}});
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

wire::Fork Processes::fork_order(ProcessId id, ProcessRequest request) const {
  const Share& share = request.share;
  const Node& node = residents_.node(share.node);
  wire::ProcessSetup setup{.node = node.name,
                           .cpus = cpus_of(node.hardware, share.cores),
                           .gpus = gpu_devices(share),
                           .threads = request.threads,
                           .environment = gpu_mask(node.hardware.gpus, share.gpus),
                           .log = request.log,
                           .fresh_log = request.fresh_log};
  wire::Fork order{.process = id,
                   .start = {request.entry, std::move(request.spec), std::move(setup)},
                   .limits = {share.memory, request.declared, 0, request.stop_patience,
                              request.companion, request.total, request.driver},
                   .imports = std::move(request.imports)};
  order.imports.push_back(request.entry.substr(0, request.entry.find(':')));
  for (const SharedId shared : request.shared) {
    order.shared.push_back(plan_.shared[index(shared)].key);
    order.limits.shared_inputs += plan_.shared[index(shared)].memory;
  }
  return order;
}

// The loader borrows the cores of the process that waits for it. For a moment it holds the value
// twice.
void Processes::load(NodeId node, SharedId shared, const ProcessRequest& wanted_by) {
  if (loads_.contains({node, shared})) return;
  const SharedInput& input = plan_.shared[index(shared)];
  ProcessRequest request{
      .entry = "watchbill.process.shared_values:run_loader",
      .spec = wire::LoaderSpec{input.key, input.name, input.recipe, input.recipe_file},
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
  loads_[{node, shared}].loader = start(std::move(request), nullptr, loaded);
}

void Processes::drop_shared(NodeId node, SharedId shared) {
  const auto load = loads_.extract({node, shared});
  if (!load) return;
  kill(load.mapped().loader, "cancelled", "was no longer needed");
  residents_.send(node, wire::Drop{plan_.shared[index(shared)].key});
}

void Processes::send(ProcessId id, Json message) {
  const auto found = processes_.find(id);
  if (found == processes_.end()) return;
  if (found->second.waiting) return found->second.unsent.push_back(std::move(message));
  residents_.send(found->second.node, wire::Relay{id, std::move(message)});
}

void Processes::kill(ProcessId id, const std::string& cause, const std::string& detail) {
  const auto found = processes_.find(id);
  if (found == processes_.end()) return;
  if (std::exchange(found->second.waiting, std::nullopt)) {
    return end_soon(id, {.cause = cause, .detail = detail});
  }
  if (found->second.pid != 0) return void(::kill(found->second.pid, SIGKILL));
  residents_.send(found->second.node, wire::Kill{id, cause, detail});
}

void Processes::heard(wire::Relay relay) {
  const auto found = processes_.find(relay.process);
  if (found == processes_.end()) return;
  Process& process = found->second;
  if (auto result = wire::as<wire::EntryResult>(relay.message)) {
    process.result = std::move(result);
  } else if (process.on_message) {
    process.on_message(std::move(relay.message));
  }
}

void Processes::ended(const wire::Ended& ended) {
  end(ended.process,
      {ended.cause, ended.detail, ended.status, ended.pid, ended.peak, ended.status_block});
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
  if (auto& result = entry.mapped().result; result && result->refusal) {
    const auto& [cause, hint] = *result->refusal;
    ending.refusal = cause + (hint.empty() ? "" : "; " + hint);
  } else if (result) {
    ending.returned = true;
    ending.value = std::move(result->value);
  }
  entry.mapped().on_end(ending);
}

std::vector<ProcessId> Processes::on_node(NodeId node) const {
  std::vector<ProcessId> ids;
  for (const auto& [id, process] : processes_) {
    if (process.node == node && process.pid == 0) ids.push_back(id);
  }
  return ids;
}

}  // namespace watchbill
