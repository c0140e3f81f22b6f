// Every process that residents have forked for this run, by id, wherever it is.
#pragma once

#include <map>

#include "record/events.hpp"
#include "run/residents.hpp"
#include "schedule/placement.hpp"

namespace watchbill {

struct ProcessRequest {
  std::string entry;  // "module:function"
  wire::ProcessSpec spec;
  Share share;
  bool declared = false;  // whether the share's memory is a limit
  int threads = 1;
  Path log;
  bool fresh_log = false;            // whether the process is to empty it first
  std::vector<SharedId> shared;      // loaded on the node before it starts
  std::vector<std::string> imports;  // for the fork server, besides the entry's module
  Seconds stop_patience = 10;        // how long it may stay stopped by a signal
  ProcessId companion{};             // this and the next two are as in wire::Limits
  MiB total = 0;
  ProcessId driver{};
};

struct ProcessEnd {
  std::string cause;   // exit, signal, memory, node_lost, or what `kill` was given
  std::string detail;  // follows the process's name: "was killed by SIGKILL"
  std::optional<int> status;
  int pid = 0;
  MiB peak = 0;
  std::optional<wire::LastStatus> status_block;
  bool returned = false;  // whether its entry point did
  Json value;             // with what
  std::string refusal;    // or what it raised

  [[nodiscard]] std::string account() const {
    return refusal.empty() ? detail : "failed: " + refusal;
  }
};

class Processes {
 public:
  using OnMessage = std::function<void(Json)>;
  using OnEnd = std::function<void(const ProcessEnd&)>;
  using Record = std::function<void(const events::Any&)>;

  Processes(Loop& loop, const Plan& plan, Residents& residents, Record record);

  // `on_end` is called exactly once, and never from within a call made here by its owner.
  ProcessId start(ProcessRequest request, OnMessage on_message, OnEnd on_end);

  // The same in a fork of this process, for what must run beside a wb.Pool's caller.
  ProcessId start_here(const Interpreter& python, ProcessRequest request, OnMessage on_message,
                       OnEnd on_end);

  // Counts the processes on the share's node that carry this marker against its memory. They end
  // by `kill`, or by passing the limit, which they share with `companion` if it is on that node.
  ProcessId watch(const std::string& marker, const Share& share, bool declared, ProcessId companion,
                  OnEnd on_end);

  // Both do nothing to a process that has ended.
  void send(ProcessId id, Json message);
  void kill(ProcessId id, const std::string& cause, const std::string& detail);

  void drop_shared(NodeId node, SharedId shared);

  void heard(wire::Relay relay);
  void ended(const wire::Ended& ended);
  void node_lost(NodeId node, const std::string& reason);

  // The names by which the node's GPU vendor knows the share's devices.
  [[nodiscard]] std::vector<std::string> gpu_devices(const Share& share) const;

 private:
  struct Process {
    NodeId node{};
    OnMessage on_message;
    OnEnd on_end;
    std::optional<ProcessRequest> waiting;  // for its shared inputs
    std::vector<Json> unsent;
    std::optional<wire::EntryResult> result;
    pid_t pid = 0;  // only if it was started here, on no resident's node
  };
  struct Load {
    ProcessId loader{};
    bool done = false;
    std::string error;
  };

  ProcessId add(NodeId node, OnMessage on_message, OnEnd on_end);
  void fork_when_loaded(ProcessId id);
  void reap(ProcessId id);
  [[nodiscard]] wire::Fork fork_order(ProcessId id, ProcessRequest request) const;
  void load(NodeId node, SharedId shared, const ProcessRequest& wanted_by);
  void end_soon(ProcessId id, ProcessEnd ending);
  void end(ProcessId id, ProcessEnd ending);
  [[nodiscard]] std::vector<ProcessId> on_node(NodeId node) const;

  Loop& loop_;
  const Plan& plan_;
  Residents& residents_;
  Record record_;
  std::map<ProcessId, Process> processes_;
  std::map<std::pair<NodeId, SharedId>, Load> loads_;
  std::uint64_t started_ = 0;
};

}  // namespace watchbill
