#include "check/tracer.hpp"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <cstring>

#include "base/command.hpp"
#include "base/refusal.hpp"

namespace watchbill::check {
namespace {

constexpr long options = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE |
                         PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC |
                         PTRACE_O_EXITKILL;

// Returns 0 in a child that is traced, and its id in the parent. The child waits to be seized
// before it installs the filter.
pid_t fork_traced() {
  const auto refuse = [](const char* what, int code) {
    return Refusal(fmt::format("{} is forbidden here ({})", what, std::strerror(code)),
                   "check on a machine that lets a process trace its children: Yama's "
                   "ptrace_scope must be 0 or 1, and a container must allow ptrace and seccomp");
  };
  auto [ours, theirs] = socket_pair();
  const pid_t child = checked(fork(), "forking");
  int code = 0;
  if (child == 0) {
    ours.close();
    if (TEMP_FAILURE_RETRY(read(theirs.get(), &code, sizeof code)) <= 0) _exit(1);
    code = install_filter();
    if (write(theirs.get(), &code, sizeof code) < 0 || code != 0) _exit(1);
    return 0;
  }
  theirs.close();
  const bool seized = ptrace(PTRACE_SEIZE, child, nullptr, options) == 0;
  code = seized ? 0 : errno;
  if (seized && (write(ours.get(), &code, sizeof code) < 0 ||
                 TEMP_FAILURE_RETRY(read(ours.get(), &code, sizeof code)) <= 0)) {
    code = EPERM;
  }
  if (code == 0) return child;
  kill(child, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  throw refuse(seized ? "seccomp" : "ptrace", code);
}

unsigned long event_message(pid_t thread) {
  unsigned long message = 0;
  ptrace(PTRACE_GETEVENTMSG, thread, nullptr, &message);
  return message;
}

// Deals with one stop, and lets the thread go on. See "Stopped states" in ptrace(2).
void serve_stop(Observer& observer, pid_t thread, int status, std::set<pid_t>& unclaimed) {
  const int event = status >> 16;
  const int signal = WSTOPSIG(status);
  auto resume = PTRACE_CONT;
  long deliver = 0;
  if (event == PTRACE_EVENT_SECCOMP) {
    if (observer.on_call(thread, event_message(thread))) resume = PTRACE_SYSCALL;
  } else if (event == PTRACE_EVENT_EXEC) {
    observer.on_exec(thread, static_cast<pid_t>(event_message(thread)));
  } else if (event == PTRACE_EVENT_STOP) {
    if (signal != SIGTRAP) resume = PTRACE_LISTEN;  // stopped by job control
  } else if (event != 0) {
    const auto child = static_cast<pid_t>(event_message(thread));
    observer.on_birth(thread, child);
    if (unclaimed.erase(child) != 0) ptrace(PTRACE_CONT, child, nullptr, 0L);
  } else if (signal == (SIGTRAP | 0x80)) {
    observer.on_return(thread);
  } else if (observer.may_deliver(thread, signal)) {
    deliver = signal;
  }
  ptrace(resume, thread, nullptr, deliver);
}

// Returns the root's wait status.
int trace(Observer& observer, pid_t root) {
  reset_signals();
  // No timer signal: it would cut short the copying of a file.
  sigset_t news;
  sigemptyset(&news);
  sigaddset(&news, SIGCHLD);
  sigprocmask(SIG_BLOCK, &news, nullptr);
  constexpr timespec period{.tv_nsec = 40'000'000};

  std::set<pid_t> unclaimed;  // new threads that stopped before their parents told us of them
  for (Seconds next_tick = 0;;) {
    if (const Seconds now = monotonic_now(); now >= next_tick) {
      next_tick = now + static_cast<Seconds>(period.tv_nsec) * 1e-9;
      observer.on_tick();
    }
    int status = 0;
    const pid_t thread = waitpid(-1, &status, __WALL | WNOHANG);
    if (thread == 0) {
      sigtimedwait(&news, nullptr, &period);
      continue;
    }
    observer.on_stop(checked(thread, "waiting for a traced process"));
    if (!WIFSTOPPED(status)) {
      if (thread == root) return status;
      observer.on_death(thread);
    } else if (observer.knows(thread)) {
      serve_stop(observer, thread, status, unclaimed);
    } else {
      unclaimed.insert(thread);
    }
  }
}

[[noreturn]] void end_as(int status) {
  if (WIFSIGNALED(status)) {
    prctl(PR_SET_DUMPABLE, 0);  // the core that matters is the child's
    std::signal(WTERMSIG(status), SIG_DFL);
    raise(WTERMSIG(status));
  }
  _exit(WEXITSTATUS(status));
}

}  // namespace

std::optional<std::string> tracing_obstacle() {
  if (!Tracee::processor_is_supported) return "the tracer needs an x86-64 or 64-bit Arm processor";
  try {
    const pid_t child = fork_traced();
    if (child == 0) _exit(0);
    TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
    return std::nullopt;
  } catch (const Refusal& refusal) {
    return refusal.what();
  }
}

void continue_traced(const TracerAssignment& assignment, int stacks) {
  const pid_t root = fork_traced();
  if (root == 0) return;
  try {
    Observer observer(assignment, stacks, root);
    end_as(trace(observer, root));
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: the tracer failed: {}\n", error.what());
    _exit(1);
  }
}

void tell_tracer(const TracerMessage& message) {
  syscall(SYS_faccessat, message_descriptor, json_text(message).c_str(), F_OK);
}

}  // namespace watchbill::check
