#include "base/command.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>

#include "base/descriptor.hpp"
#include "base/refusal.hpp"

namespace watchbill {

void edit_environment(const EnvironmentEdits& edits) {
  for (const auto& [name, value] : edits) {
    if (value) {
      setenv(name.c_str(), value->c_str(), 1);
    } else {
      unsetenv(name.c_str());
    }
  }
}

std::optional<std::string> environment_value(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr) return std::nullopt;
  return value;
}

void reset_signals() {
  for (int signal = 1; signal < SIGRTMIN; ++signal) std::signal(signal, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

pid_t spawn(const Command& command, int output, int on_our_death) {
  // In a file rather than a pipe, so that a program that never reads cannot block us.
  const Descriptor input = memory_file("input");
  write_all(input.get(), command.input);
  lseek(input.get(), 0, SEEK_SET);
  std::vector<char*> argv;
  argv.reserve(command.argv.size() + 1);
  for (const auto& word : command.argv) argv.push_back(const_cast<char*>(word.c_str()));
  argv.push_back(nullptr);

  auto [ours, theirs] = socket_pair();  // closed by a successful exec
  const pid_t pid = checked(fork(), "starting " + command.argv.at(0));
  if (pid == 0) {
    setsid();
    prctl(PR_SET_PDEATHSIG, on_our_death);
    reset_signals();
    dup2(input.get(), STDIN_FILENO);
    if (output >= 0) {
      dup2(output, STDOUT_FILENO);
      dup2(output, STDERR_FILENO);
    }
    edit_environment(command.environment);
    if (command.directory.empty() || chdir(command.directory.c_str()) == 0) {
      execvp(argv[0], argv.data());
    }
    write_all(theirs.get(), std::strerror(errno));
    _exit(127);
  }
  theirs.close();
  if (const auto problem = read_all(ours.get()); !problem.empty()) {
    waitpid(pid, nullptr, 0);
    throw Refusal(fmt::format("cannot run '{}': {}", command.argv[0], problem),
                  "check that it is installed and on PATH");
  }
  return pid;
}

Captured capture(const Command& command, Seconds limit) {
  auto [ours, theirs] = socket_pair();
  const pid_t pid = spawn(command, theirs.get(), SIGKILL);
  theirs.close();
  Captured captured;
  const Seconds deadline = monotonic_now() + limit;
  std::array<char, 65536> block;
  for (Seconds left = limit; left > 0; left = deadline - monotonic_now()) {
    pollfd wanted{ours.get(), POLLIN, 0};
    if (poll(&wanted, 1, static_cast<int>(left * 1000) + 1) <= 0) continue;
    const auto size = read(ours.get(), block.data(), block.size());
    if (size <= 0) {
      TEMP_FAILURE_RETRY(waitpid(pid, &captured.status, 0));
      return captured;
    }
    captured.output.append(block.data(), size);
  }
  kill(-pid, SIGKILL);
  waitpid(pid, nullptr, 0);
  throw Refusal(
      fmt::format("'{}' gave no answer in {}", shell_words(command.argv), format_duration(limit)),
      "try it by hand, then run again");
}

std::string signal_name(int signal) {
  // sigabbrev_np would do, but needs glibc 2.32, which is newer than many clusters have.
  static const std::map<int, const char*> names{
      {SIGHUP, "SIGHUP"},   {SIGINT, "SIGINT"},   {SIGQUIT, "SIGQUIT"}, {SIGILL, "SIGILL"},
      {SIGTRAP, "SIGTRAP"}, {SIGABRT, "SIGABRT"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},
      {SIGKILL, "SIGKILL"}, {SIGUSR1, "SIGUSR1"}, {SIGSEGV, "SIGSEGV"}, {SIGUSR2, "SIGUSR2"},
      {SIGPIPE, "SIGPIPE"}, {SIGALRM, "SIGALRM"}, {SIGTERM, "SIGTERM"}, {SIGSTOP, "SIGSTOP"},
      {SIGXCPU, "SIGXCPU"}, {SIGXFSZ, "SIGXFSZ"}, {SIGSYS, "SIGSYS"}};
  const auto found = names.find(signal);
  return found == names.end() ? fmt::format("signal {}", signal) : found->second;
}

std::string describe_exit(int status) {
  if (WIFSIGNALED(status)) return "was killed by " + signal_name(WTERMSIG(status));
  return fmt::format("exited with status {}", WEXITSTATUS(status));
}

std::string shell_words(const std::vector<std::string>& words) {
  constexpr std::string_view plain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=/.,:@%";
  std::string line;
  for (const auto& word : words) {
    if (!line.empty()) line += ' ';
    if (!word.empty() && word.find_first_not_of(plain) == std::string::npos) {
      line += word;
      continue;
    }
    line += '\'';
    for (const char letter : word) line += letter == '\'' ? "'\\''" : std::string(1, letter);
    line += '\'';
  }
  return line;
}

}  // namespace watchbill
