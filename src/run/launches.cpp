#include "run/launches.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <random>

#include "base/descriptor.hpp"
#include "base/refusal.hpp"

namespace watchbill {
namespace {

constexpr Seconds launcher_grace = 2;  // to take down its daemons and their files

// A batch system that ends a job signals the ranks along with everything else. Their deaths must
// not reach the step first, or it would count as failed rather than interrupted.
constexpr Seconds signal_delay = 0.5;

MpiRequest read_request(const Json& message) {
  auto request = message.get<MpiRequest>();
  // The step lacks these variables, but a launcher may need them.
  for (const auto& [name, value] : without_launch_variables()) request.environment.erase(name);
  return request;
}

std::string unique_name() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

Descriptor open_log(const Path& log) {
  if (log.empty()) return {};
  return Descriptor(checked(open(log.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666),
                            "opening " + log.string()));
}

}  // namespace

int return_code(int status) {
  return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

Launches::Launches(RunContext& run, const Step& step, const Placement& placement, ProcessId asker,
                   TellProcess answer, CancelStep cancel_step)
    : run_(run),
      step_(step),
      placement_(placement),
      asker_(asker),
      answer_(std::move(answer)),
      cancel_step_(std::move(cancel_step)) {}

void Launches::start(const Json& message) {
  try {
    if (launch_) throw Refusal("a step may run only one MPI program at a time");
    const MpiRequest request = read_request(message);
    const RankTable table = table_for(request);
    const Command command = command_for(table, request);
    const pid_t launcher = spawn(command, open_log(step_.log).get(), SIGTERM);

    std::vector<std::string> nodes;
    nodes.reserve(table.nodes.size());
    for (const auto& node : table.nodes) nodes.push_back(node.name);
    const auto where = nodes.size() == 1 ? nodes.front() : count_of(std::ssize(nodes), "node");
    launch_ = {
        fmt::format("{} ({} on {})", request.args.front(), count_of(request.tasks, "rank"), where),
        launcher};
    watch_ranks(table);
    await_launcher();
    run_.record(events::LaunchStarted{.step = step_.path,
                                      .args = request.args,
                                      .ntasks = request.tasks,
                                      .cpus_per_task = request.cores_per_task,
                                      .gpus = request.gpus,
                                      .nodes = nodes,
                                      .launcher = command.argv.front()});
  } catch (const Refusal& refusal) {
    answer_(wire::Refused{refusal.what(), refusal.hint()});
  } catch (const std::system_error& error) {
    answer_(wire::Refused{error.what(), ""});
  } catch (const Json::exception& error) {
    answer_(
        wire::Refused{error.what(), "the counts of tasks, cores and GPUs must be whole numbers"});
  }
}

RankTable Launches::table_for(const MpiRequest& request) const {
  std::vector<BookedNode> booked;
  booked.reserve(placement_.size());
  for (const Share& share : placement_) {
    const Node& node = run_.residents.node(share.node);
    booked.push_back({node.name, &node.hardware, share.tasks, share.cores, share.gpus});
  }
  return {unique_name(), run_.allocation.system == Allocation::System::local,
          place_ranks(request, booked)};
}

Command Launches::command_for(const RankTable& table, const MpiRequest& request) {
  const Path wrapper = run_.python.package / "watchbill-rank";
  // One rank on this machine needs no launcher, so plain commands run where there is no MPI.
  if (table.one_host && request.tasks == 1 &&
      setting_words(run_.plan.settings, "parallel_executable").empty()) {
    return mpi_launch(std::nullopt, wrapper, table, request);
  }
  if (!run_.mpi_launcher)
    run_.mpi_launcher = find_mpi_launcher(run_.allocation, run_.plan.settings);
  return mpi_launch(run_.mpi_launcher, wrapper, table, request);
}

void Launches::watch_ranks(const RankTable& table) {
  auto used = table.nodes.begin();  // a subsequence of the placement
  for (const Share& share : placement_) {
    if (used == table.nodes.end() || used->name != run_.residents.node(share.node).name) continue;
    launch_->watches[share.node] = run_.processes.watch(
        rank_mark(table.launch, used++->name), share, step_.request.memory.has_value(), asker_,
        [this, node = share.node](const ProcessEnd& ending) { ranks_gone(node, ending); });
  }
}

// Polled, since pidfd_open needs Linux 5.3 and SIGCHLD does not say which step to wake.
void Launches::await_launcher() {
  if (waitpid(launch_->launcher, &launch_->status, WNOHANG) == 0) {
    const Seconds pause = std::clamp((monotonic_now() - launch_->began) / 20, 0.002, 0.1);
    return poll_.after(pause, [this] { await_launcher(); });
  }
  grace_.cancel();
  launch_->launcher = 0;
  const int code = return_code(launch_->status);
  // Only now, when no more can start, are the ranks and whatever they left behind ended.
  poll_.after(!closed_ && (code < 0 || code > 128) ? signal_delay : 0, [this] {
    for (const auto& watch : launch_->watches) run_.processes.kill(watch.second, "cancelled", "");
    finish_if_over();
  });
}

void Launches::ranks_gone(NodeId node, const ProcessEnd& ending) {
  launch_->watches.erase(node);
  launch_->peak += ending.peak;
  if (ending.cause == "memory") {
    cancel_step_("memory",
                 fmt::format("on {}, it {}", run_.residents.node(node).name, ending.detail));
  }
  finish_if_over();
}

void Launches::finish_if_over() {
  if (launch_->launcher != 0 || !launch_->watches.empty()) return;
  poll_.cancel();
  const Launch launch = *std::exchange(launch_, std::nullopt);
  peak_ = std::max(peak_, launch.peak);
  run_.record(events::LaunchFinished{step_.path, return_code(launch.status),
                                     monotonic_now() - launch.began, launch.peak});
  if (closed_) return closed_();
  const auto error = launch.description + ' ' + describe_exit(launch.status);
  answer_(wire::Launched{return_code(launch.status), launch.status == 0 ? "" : error});
}

void Launches::close(Action closed) {
  if (!launch_) return closed();
  closed_ = std::move(closed);
  if (launch_->launcher == 0) return;
  kill(launch_->launcher, SIGTERM);
  grace_.after(launcher_grace, [this] { kill(launch_->launcher, SIGKILL); });
}

}  // namespace watchbill
