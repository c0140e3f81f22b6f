#include "resident/supervisor.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <ctime>

#include "base/command.hpp"
#include "resident/core_claims.hpp"
#include "resident/marked.hpp"
#include "wire/descriptor_passing.hpp"

namespace watchbill {
namespace {

constexpr Seconds shortest_patrol = 0.05;
constexpr Seconds longest_patrol = 0.5;
constexpr double patrol_rest = 200;    // times as long as a patrol took: 0.5% of a core
constexpr Seconds kill_patience = 30;  // for a killed process that is stuck in the kernel

// A batch system that ends a job signals our children along with us. Their deaths must not reach
// the scheduler first, or they would count as failures.
constexpr Seconds sigterm_delay = 0.5;

Seconds cpu_time() { return static_cast<Seconds>(std::clock()) / CLOCKS_PER_SEC; }

ProcessId process_of(const Json& message) { return message.at("process").get<ProcessId>(); }

}  // namespace

Supervisor::Supervisor(Loop& loop, ChannelPtr scheduler, ForkServerSockets server,
                       StatusBlocks& status_blocks)
    : loop_(loop),
      scheduler_(std::move(scheduler)),
      server_(local_channel(loop, std::move(server.orders))),
      links_(std::move(server.links)),
      status_blocks_(status_blocks) {
  scheduler_->listen([this](Json order) { obey(std::move(order)); },
                     [this](const std::string&) { loop_.stop(); });
  server_->listen([this](Json report) { hear_fork_server(std::move(report)); },
                  [this](const std::string&) { leave({{"type", "fork_server_gone"}}); });
  loop_.on_signals({SIGTERM, SIGINT, SIGHUP},
                   [this](int signal) { leave({{"type", "signalled"}, {"signal", signal}}); });
}

Supervisor::~Supervisor() {
  for (const auto& [process, watched_tree] : watched_trees_) {
    if (watched_tree.marker.empty()) continue;
    for (const pid_t pid : marked_processes(watched_tree.marker)) ::kill(pid, SIGKILL);
  }
}

void Supervisor::obey(Json order) {
  const std::string type = order["type"];
  if (type == "stop") return loop_.stop();
  if (leaving_) return;
  if (type == "welcome") return settle_in(std::move(order));
  if (type == "drop") return server_->send(order);

  const ProcessId process = process_of(order);
  if (type == "fork") {
    fork(process, std::move(order));
  } else if (type == "watch") {
    WatchedTree& ranks = admit(process, order);
    ranks.marker = order["marker"];
    ranks.companion = order["companion"];
  } else if (type == "kill") {
    kill(process, order["cause"], order["detail"]);
  } else if (const auto found = watched_trees_.find(process); found != watched_trees_.end()) {
    WatchedTree& watched_tree = found->second;
    if (watched_tree.link) {
      watched_tree.link->send(order["message"]);
    } else {
      watched_tree.unsent.push_back(std::move(order["message"]));
    }
  }
}

void Supervisor::settle_in(Json welcome) {
  server_->send(welcome);
  hardware_ = probe_hardware(welcome["allowance"]);
  claims_ = claim_cores(hardware_.cores, welcome["claim"]);
  scheduler_->send({{"type", "hardware"}, {"hardware", hardware_}});
  heartbeat_.every(welcome["beat"], [this] {
    scheduler_->send({{"type", "heartbeat"}, {"used_mib", to_mib(total_taken(watched_trees_))}});
    server_->send({{"type", "heartbeat"}});
  });
}

WatchedTree& Supervisor::admit(ProcessId process, const Json& order) {
  if (patrol_interval_ == 0)
    patrol_.after(patrol_interval_ = shortest_patrol, [this] { patrol(); });
  return watched_trees_[process] = {
             .memory = order["memory"],
             .declared = order["declared"],
             .allowances = {.shared_inputs = order.value("shared_mib", KiB{0}) * 1024},
             .stop_patience = order.value("stop_patience", 0.0)};
}

void Supervisor::fork(ProcessId process, Json order) {
  WatchedTree& watched_tree = admit(process, order);
  order["status_block"] = watched_tree.status_block_position = status_blocks_.take();
  watched_tree.status_block = &status_blocks_[watched_tree.status_block_position];
  server_->send(order);
}

void Supervisor::kill(ProcessId process, std::string cause, std::string detail) {
  const auto found = watched_trees_.find(process);
  if (found == watched_trees_.end() || !found->second.cause.empty()) return;
  WatchedTree& watched_tree = found->second;
  watched_tree.cause = std::move(cause);
  watched_tree.detail = std::move(detail);
  watched_tree.killed_at = monotonic_now();
  if (!watched_tree.marker.empty()) return finish_off(process);
  server_->send({{"type", "kill"}, {"process", process}});
}

// Ranks are not ours to reap, so they are killed again at each patrol until none is found.
void Supervisor::finish_off(ProcessId process) {
  const WatchedTree& watched_tree = watched_trees_.at(process);
  bool left = true;
  if (!watched_tree.marker.empty()) {
    const auto ranks = marked_processes(watched_tree.marker);
    for (const pid_t pid : ranks) ::kill(pid, SIGKILL);
    left = !ranks.empty();
  }
  if (!left || monotonic_now() - watched_tree.killed_at > kill_patience) report(process);
}

void Supervisor::hear_fork_server(Json report) {
  if (!report.contains("process")) return scheduler_->send(report);
  const ProcessId process = process_of(report);
  if (report["type"] == "forked") return attach(process, report);
  const auto found = watched_trees_.find(process);
  if (found == watched_trees_.end()) return;
  WatchedTree& watched_tree = found->second;
  watched_tree.death = std::move(report);
  if (watched_tree.link) watched_tree.link->stop_reading();
  report_if_over(process);
}

void Supervisor::attach(ProcessId process, const Json& report) {
  Descriptor socket = receive_descriptor(links_.get());
  if (!watched_trees_.contains(process)) return;
  WatchedTree& watched_tree = watched_trees_[process];
  watched_tree.pid = report["pid"];
  watched_tree.allowances.inherited = report["inherited"];
  watched_tree.link = local_channel(loop_, std::move(socket));
  for (const auto& message : std::exchange(watched_tree.unsent, {}))
    watched_tree.link->send(message);
  watched_tree.link->listen(
      [this, process, pid = watched_tree.pid](Json message) {
        message["pid"] = pid;
        scheduler_->send({{"type", "from"}, {"process", process}, {"message", std::move(message)}});
      },
      [this, process](const std::string&) {
        watched_trees_.at(process).link_closed = true;
        report_if_over(process);
      });
}

// Only after the link has closed, so that a child's last message goes ahead of its death.
void Supervisor::report_if_over(ProcessId process) {
  const WatchedTree& watched_tree = watched_trees_.at(process);
  if (watched_tree.death.is_null() || (watched_tree.link && !watched_tree.link_closed)) return;
  const int status = watched_tree.death.value("status", 0);
  if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGTERM) return report(process);
  auto delay = std::make_shared<Timer>(loop_);
  delay->after(sigterm_delay, [this, process, delay] { report(process); });
}

void Supervisor::report(ProcessId process) {
  const auto entry = watched_trees_.extract(process);
  if (!entry) return;
  const WatchedTree& watched_tree = entry.mapped();
  const Json death = watched_tree.death.is_null() ? Json::object() : watched_tree.death;
  const int status = death.value("status", int{SIGKILL});
  // The kernel's own high-water mark catches a peak between patrols.
  const KiB peak = std::max(watched_tree.peak,
                            death.value("grew", KiB{0}) - watched_tree.allowances.shared_inputs);
  Json ended{{"type", "ended"},
             {"process", process},
             {"pid", watched_tree.pid},
             {"status", status},
             {"cause", WIFSIGNALED(status) ? "signal" : "exit"},
             {"detail", describe_exit(status)},
             {"peak_mib", std::max<MiB>(to_mib(peak), 1)}};
  if (death.contains("error")) {
    ended["cause"] = "exit";
    ended["detail"] = "could not be started: " + death["error"].get<std::string>();
  } else if (!watched_tree.cause.empty() && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) {
    ended["cause"] = watched_tree.cause;
    ended["detail"] = watched_tree.detail;
  }
  if (watched_tree.link) watched_tree.link->close();
  if (watched_tree.status_block != nullptr) {
    ended["status_block"] = describe_status_block(*watched_tree.status_block);
    status_blocks_.give_back(watched_tree.status_block_position);
  }
  if (!leaving_) scheduler_->send(ended);
}

void Supervisor::patrol() {
  const Seconds began = cpu_time();
  measure(watched_trees_, patrol_interval_);
  std::vector<ProcessId> dying;
  for (const auto& [process, watched_tree] : watched_trees_) {
    if (!watched_tree.cause.empty()) dying.push_back(process);
  }
  for (const ProcessId process : dying) finish_off(process);
  for (auto& sentence : judge(watched_trees_, hardware_.memory, machine_is_short_of_memory())) {
    kill(sentence.process, std::move(sentence.cause), std::move(sentence.detail));
  }
  if (watched_trees_.empty()) {
    patrol_interval_ = 0;
    return;
  }
  const Seconds cost = cpu_time() - began;
  patrol_interval_ =
      std::max(std::clamp(cost * patrol_rest, shortest_patrol, longest_patrol), cost);
  patrol_.after(patrol_interval_, [this] { patrol(); });
}

// The fork server ends the children at once. We stay only for the message to go out.
void Supervisor::leave(const Json& last_words) {
  if (std::exchange(leaving_, true)) return;
  server_->close();
  scheduler_->send(last_words);
  farewell_.after(0.2, [this] { loop_.stop(); });
}

}  // namespace watchbill
