#include "resident/fork_server.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <map>
#include <set>

#include "base/process_tree.hpp"
#include "base/refusal.hpp"
#include "resident/messages.hpp"
#include "wire/descriptor_passing.hpp"
#include "wire/link.hpp"

namespace watchbill {
namespace {

constexpr Seconds stray_patience = 10;  // for a killed process that is stuck in the kernel

struct Child {
  pid_t pid;
  Descriptor link;
  Descriptor inbox;  // a spare is sent its order on this; closing it dismisses the spare
};

class ForkServer {
 public:
  ForkServer(const Interpreter& python, const StatusBlocks& status_blocks, Descriptor orders,
             Descriptor links)
      : python_(python),
        status_blocks_(status_blocks),
        orders_(std::move(orders)),
        links_(std::move(links)) {}

  void serve() {
    const auto first = orders_.receive();
    if (!first) return;
    const auto welcome = first->get<wire::Welcome>();
    if (!prepare(welcome)) return;
    // Silence is counted in turns rather than by the clock, so that it is no fault to be suspended
    // together with the supervisor.
    const int turn_ms = static_cast<int>(welcome.beat * 1000);
    for (int silent_turns = 0; silent_turns < welcome.most_silent_beats;) {
      while (auto order = orders_.poll()) {
        silent_turns = 0;
        obey(*order);
        reap();
      }
      if (orders_.closed()) return;
      if (std::exchange(wants_spare_, false)) fork_spare();
      std::array<pollfd, 2> wanted{{{orders_.descriptor(), POLLIN, 0}, {deaths_.get(), POLLIN, 0}}};
      if (poll(wanted.data(), wanted.size(), turn_ms) == 0) ++silent_turns;
      reap();
    }
  }

 private:
  bool prepare(const wire::Welcome& welcome) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // while it imports, it cannot watch its socket
    try {
      const Json notes = python_.call("watchbill.process.preload:prepare", welcome.python);
      orders_.send(wire::Ready{notes.get<std::vector<std::string>>()});
    } catch (const Refusal& refusal) {
      orders_.send(wire::Refused{refusal.what(), refusal.hint()});
      return false;
    }
    prctl(PR_SET_PDEATHSIG, 0);
    // A batch system signals every process of a job. The supervisor answers for both of us.
    sigset_t signals;
    sigemptyset(&signals);
    for (const int signal : {SIGCHLD, SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, signal);
    std::signal(SIGCHLD, SIG_DFL);  // were it ignored, the kernel would reap for us
    sigprocmask(SIG_BLOCK, &signals, nullptr);
    deaths_ = Descriptor(checked(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC), "signalfd"));
    return true;
  }

  // A heartbeat needs no answer.
  void obey(const Json& order) {
    if (auto fork = wire::as<wire::Fork>(order)) {
      try {
        start_child(*fork);
      } catch (const std::exception& error) {
        orders_.send(wire::Reaped{.process = fork->process, .error = error.what()});
      }
    } else if (const auto doomed = wire::as<wire::Kill>(order)) {
      for (const auto& [pid, process] : children_) {
        if (process == doomed->process) kill(pid, SIGKILL);
      }
    } else if (const auto drop = wire::as<wire::Drop>(order)) {
      spare_.reset();
      shared_.erase(drop->key);
    }
  }

  void start_child(wire::Fork& order) {
    if (!imported_.contains(order.imports)) {
      spare_.reset();
      python_.call("watchbill.process.preload:import_late", wire::LateImports{order.imports});
      imported_.insert(order.imports);
      size_ = read_status(own_pid_);
    }
    if (auto* const loader = std::get_if<wire::LoaderSpec>(&order.start.spec)) {
      spare_.reset();
      loader->descriptor = (shared_[loader->loads] = memory_file("watchbill-shared")).get();
    }
    if (spare_ && !Link(std::move(spare_->inbox)).send(order)) spare_.reset();
    Child child = spare_ ? *std::exchange(spare_, std::nullopt) : fork_child(&order);
    children_[child.pid] = order.process;
    checked(send_some(links_.get(), "L", child.link.get()), "sending a descriptor");
    orders_.send(wire::Forked{order.process, child.pid, size_.anonymous});
    const auto* const step = std::get_if<wire::StepSpec>(&order.start.spec);
    wants_spare_ = step != nullptr && !step->lease;
  }

  void fork_spare() {
    try {
      spare_ = fork_child(nullptr);
    } catch (const std::system_error&) {
      spare_.reset();  // the next order tries again, and reports the cause
    }
  }

  // With no order, the child waits for one.
  Child fork_child(wire::Fork* order) {
    auto [our_link, their_link] = socket_pair();
    auto [our_inbox, their_inbox] = socket_pair();
    const pid_t pid = checked(python_.fork(), "forking");
    if (pid > 0) return {pid, std::move(our_link), std::move(our_inbox)};

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != own_pid_) _exit(1);
    setsid();
    adopt_orphans();
    for (const int descriptor :
         {orders_.descriptor(), links_.get(), deaths_.get(), our_link.get(), our_inbox.get()}) {
      close(descriptor);
    }
    Link inbox(std::move(their_inbox));
    const auto given = order == nullptr ? inbox.receive() : std::nullopt;
    inbox.close();
    if (order == nullptr && !given) _exit(0);
    run_process(given ? given->get<wire::Fork>() : std::move(*order), their_link.release());
  }

  [[noreturn]] void run_process(wire::Fork order, int link) {
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    wire::ProcessStart& start = order.start;
    start.link = link;
    start.status_block = reinterpret_cast<std::uintptr_t>(&status_blocks_[order.status_block]);
    // It keeps only the inputs that it named, so that the others are really freed when dropped.
    for (const auto& key : order.shared) {
      if (Descriptor& input = shared_[key]) start.shared[key] = input.release();
    }
    if (auto* loader = std::get_if<wire::LoaderSpec>(&start.spec)) shared_[loader->loads].release();
    shared_.clear();
    try {
      python_.call("watchbill.process.place:run_process", start);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "%s\n", error.what());
      _exit(1);
    }
    std::fflush(nullptr);
    _exit(0);
  }

  // A death is reported only when the strays are gone too, since they may still hold memory.
  void reap() {
    std::array<signalfd_siginfo, 4> ignored{};
    std::ignore = read(deaths_.get(), ignored.data(), sizeof ignored);
    int status = 0;
    rusage usage{};
    for (pid_t pid = 0; (pid = wait4(-1, &status, WNOHANG, &usage)) > 0;) {
      if (spare_ && spare_->pid == pid) spare_.reset();
      const auto child = children_.extract(pid);
      if (!child) continue;
      if (unreported_.empty()) first_death_ = monotonic_now();
      unreported_.push_back({child.mapped(), status, usage.ru_maxrss - size_.resident});
    }
    if (unreported_.empty()) return;
    bool strays = false;
    for (const pid_t pid : children_of(own_pid_)) {
      const bool ours = children_.contains(pid) || (spare_ && spare_->pid == pid);
      if (!ours && kill(pid, SIGKILL) == 0) strays = true;
    }
    if (strays && monotonic_now() - first_death_ < stray_patience) return;
    for (const auto& death : unreported_) orders_.send(death);
    unreported_.clear();
  }

  const Interpreter& python_;
  const StatusBlocks& status_blocks_;
  const pid_t own_pid_ = getpid();
  Link orders_;
  Descriptor links_;
  Descriptor deaths_;
  ProcessStatus size_;
  std::set<std::vector<std::string>> imported_;
  std::map<pid_t, ProcessId> children_;
  std::map<std::string, Descriptor> shared_;
  // Forked once a step has started, so that the next need not wait for a fork. It is a copy of this
  // process, so it is dismissed whenever the imports or the shared inputs change.
  std::optional<Child> spare_;
  bool wants_spare_ = false;
  std::vector<wire::Reaped> unreported_;
  Seconds first_death_ = 0;
};

}  // namespace

ForkServerSockets start_fork_server(const Interpreter& python, const StatusBlocks& status_blocks,
                                    const Descriptor& not_inherited) {
  auto [our_orders, their_orders] = socket_pair();
  auto [our_links, their_links] = socket_pair();
  if (checked(python.fork(), "forking") > 0) return {std::move(our_orders), std::move(our_links)};

  our_orders.close();
  our_links.close();
  if (not_inherited) close(not_inherited.get());
  adopt_orphans();
  ForkServer server(python, status_blocks, std::move(their_orders), std::move(their_links));
  try {
    server.serve();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "watchbill's fork server failed: %s\n", error.what());
  }
  end_descendants();
  _exit(0);
}

}  // namespace watchbill
