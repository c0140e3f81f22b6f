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

constexpr Seconds shortest_interval = 0.05;
constexpr Seconds longest_interval = 0.5;
constexpr double rest_per_sample =
    200;                               // times as long as it took, so sampling costs 0.5% of a core
constexpr Seconds kill_patience = 30;  // for a killed process that is stuck in the kernel

// A batch system that ends a job signals our children along with us. Their deaths must not reach
// the scheduler first, or they would count as failures.
constexpr Seconds sigterm_delay = 0.5;

Seconds cpu_time() { return static_cast<Seconds>(std::clock()) / CLOCKS_PER_SEC; }

Descriptor receive_link(const Descriptor& links) {
  char byte = 0;
  std::optional<Descriptor> link;
  checked(receive_some(links.get(), &byte, 1, link), "receiving a descriptor");
  if (!link || !*link) throw std::system_error(EMFILE, std::generic_category(), "receiving");
  return std::move(*link);
}

}  // namespace

Supervisor::Supervisor(Loop& loop, ChannelPtr scheduler, ForkServerSockets server,
                       StatusBlocks& status_blocks)
    : loop_(loop),
      scheduler_(std::move(scheduler)),
      server_(local_channel(loop, std::move(server.orders))),
      links_(std::move(server.links)),
      status_blocks_(status_blocks) {
  scheduler_->listen([this](const Json& order) { obey(order.get<wire::ToResident>()); },
                     [this](const std::string&) { loop_.stop(); });
  const Match hear{[this](const wire::Forked& forked) { attach(forked); },
                   [this](const wire::Reaped& death) { note_death(death); },
                   [this](const auto& report) { scheduler_->send(report); }};
  server_->listen(
      [hear](const Json& report) { std::visit(hear, report.get<wire::FromForkServer>()); },
      [this](const std::string&) { leave(std::nullopt); });
  loop_.on_signals({SIGTERM, SIGINT, SIGHUP}, [this](int signal) { leave(signal); });
}

Supervisor::~Supervisor() {
  for (const auto& [process, tree] : trees_) {
    if (tree.marker.empty()) continue;
    for (const pid_t pid : marked_processes(tree.marker)) ::kill(pid, SIGKILL);
  }
}

void Supervisor::obey(wire::ToResident order) {
  if (leaving_ && !std::holds_alternative<wire::Stop>(order)) return;
  std::visit(
      Match{[this](wire::Stop&) { loop_.stop(); },
            [this](wire::Welcome& welcome) { settle_in(welcome); },
            [this](wire::Drop& drop) { server_->send(drop); },
            [this](wire::Fork& each) { fork(each); }, [this](wire::Kill& each) { kill(each); },
            [this](wire::Relay& each) { relay(each); },
            [this](wire::WatchRanks& watch) {
              admit(watch.process, watch.limits).marker = watch.marker;
            }},
      order);
}

void Supervisor::relay(wire::Relay& relay) {
  const auto found = trees_.find(relay.process);
  if (found == trees_.end()) return;
  if (found->second.link) return found->second.link->send(relay.message);
  found->second.unsent.push_back(std::move(relay.message));
}

void Supervisor::settle_in(const wire::Welcome& welcome) {
  server_->send(welcome);
  hardware_ = probe_hardware(welcome.allowance);
  claims_ = claim_cores(hardware_.cores, welcome.claim);
  scheduler_->send(wire::HardwareFound{hardware_});
  heartbeat_.every(welcome.beat, [this] {
    scheduler_->send(wire::Heartbeat{to_mib(total_taken(trees_))});
    server_->send(wire::Heartbeat{});
  });
}

WatchedTree& Supervisor::admit(ProcessId process, const wire::Limits& limits) {
  if (sample_interval_ == 0)
    sampler_.after(sample_interval_ = shortest_interval, [this] { sample(); });
  return trees_[process] = {.companion = limits.companion,
                            .driver = limits.driver,
                            .memory = limits.memory,
                            .declared = limits.declared,
                            .total = limits.total,
                            .allowances = {.shared_inputs = limits.shared_inputs * 1024},
                            .stop_patience = limits.stop_patience};
}

void Supervisor::fork(wire::Fork& order) {
  WatchedTree& tree = admit(order.process, order.limits);
  order.status_block = tree.status_block_position = status_blocks_.take();
  tree.status_block = &status_blocks_[tree.status_block_position];
  server_->send(order);
}

void Supervisor::kill(const wire::Kill& order) {
  const auto found = trees_.find(order.process);
  if (found == trees_.end() || !found->second.cause.empty()) return;
  WatchedTree& tree = found->second;
  tree.cause = order.cause;
  tree.detail = order.detail;
  tree.killed_at = monotonic_now();
  if (!tree.marker.empty()) return finish_off(order.process);
  server_->send(order);
}

// Ranks are not ours to reap, so they are killed again at each sample until none is found.
void Supervisor::finish_off(ProcessId process) {
  const WatchedTree& tree = trees_.at(process);
  bool left = true;
  if (!tree.marker.empty()) {
    const auto ranks = marked_processes(tree.marker);
    for (const pid_t pid : ranks) ::kill(pid, SIGKILL);
    left = !ranks.empty();
  }
  if (!left || monotonic_now() - tree.killed_at > kill_patience) report(process);
}

void Supervisor::note_death(const wire::Reaped& death) {
  const auto found = trees_.find(death.process);
  if (found == trees_.end()) return;
  found->second.death = death;
  if (found->second.link) found->second.link->stop_reading();
  report_if_over(death.process);
}

void Supervisor::attach(const wire::Forked& forked) {
  const ProcessId process = forked.process;
  Descriptor socket = receive_link(links_);
  if (!trees_.contains(process)) return;
  WatchedTree& tree = trees_[process];
  tree.pid = forked.pid;
  tree.allowances.inherited = forked.inherited;
  tree.link = local_channel(loop_, std::move(socket));
  for (const auto& message : std::exchange(tree.unsent, {})) tree.link->send(message);
  tree.link->listen(
      [this, process](Json message) { scheduler_->send(wire::Relay{process, std::move(message)}); },
      [this, process](const std::string&) {
        trees_.at(process).link_closed = true;
        report_if_over(process);
      });
}

// Only after the link has closed, so that a child's last message goes ahead of its death.
void Supervisor::report_if_over(ProcessId process) {
  const WatchedTree& tree = trees_.at(process);
  if (!tree.death || (tree.link && !tree.link_closed)) return;
  const int status = tree.death->status;
  if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGTERM) return report(process);
  auto delay = std::make_shared<Timer>(loop_);
  delay->after(sigterm_delay, [this, process, delay] { report(process); });
}

void Supervisor::report(ProcessId process) {
  const auto entry = trees_.extract(process);
  if (!entry) return;
  const WatchedTree& tree = entry.mapped();
  const wire::Reaped death = tree.death.value_or(wire::Reaped{});
  const int status = death.status;
  // The kernel's own high-water mark catches a peak between samples.
  const KiB peak = std::max(tree.peak, death.grew - tree.allowances.shared_inputs);
  wire::Ended ended{.process = process,
                    .cause = WIFSIGNALED(status) ? "signal" : "exit",
                    .detail = describe_exit(status),
                    .status = status,
                    .pid = tree.pid,
                    .peak = std::max<MiB>(to_mib(peak), 1)};
  if (death.error) {
    ended.cause = "exit";
    ended.detail = "could not be started: " + *death.error;
  } else if (!tree.cause.empty() && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) {
    ended.cause = tree.cause;
    ended.detail = tree.detail;
  }
  if (tree.link) tree.link->close();
  if (tree.status_block != nullptr) {
    ended.status_block = last_status(*tree.status_block);
    status_blocks_.give_back(tree.status_block_position);
  }
  if (!leaving_) scheduler_->send(ended);
}

void Supervisor::sample() {
  const Seconds began = cpu_time();
  measure(trees_, sample_interval_);
  std::vector<ProcessId> dying;
  for (const auto& [process, tree] : trees_) {
    if (!tree.cause.empty()) dying.push_back(process);
  }
  for (const ProcessId process : dying) finish_off(process);
  for (const auto& order : judge(trees_, hardware_.memory, machine_is_short_of_memory())) {
    kill(order);
  }
  if (trees_.empty()) {
    sample_interval_ = 0;
    return;
  }
  const Seconds cost = cpu_time() - began;
  sample_interval_ =
      std::max(std::clamp(cost * rest_per_sample, shortest_interval, longest_interval), cost);
  sampler_.after(sample_interval_, [this] { sample(); });
}

// The fork server ends the children at once. We stay only for the message to go out.
void Supervisor::leave(std::optional<int> signal) {
  if (std::exchange(leaving_, true)) return;
  server_->close();
  scheduler_->send(wire::Leaving{signal});
  farewell_.after(0.2, [this] { loop_.stop(); });
}

}  // namespace watchbill
