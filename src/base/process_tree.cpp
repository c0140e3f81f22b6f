#include "base/process_tree.hpp"

#include <dirent.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "base/files.hpp"
#include "base/units.hpp"

namespace watchbill {

void adopt_orphans() { prctl(PR_SET_CHILD_SUBREAPER, 1); }

std::vector<int> numbered_entries(const std::string& directory) {
  std::vector<int> numbers;
  DIR* listing = opendir(directory.c_str());
  if (listing == nullptr) return numbers;
  while (const dirent* entry = readdir(listing)) {
    char* end = nullptr;
    const auto number = std::strtol(entry->d_name, &end, 10);
    if (*end == '\0') numbers.push_back(static_cast<int>(number));
  }
  closedir(listing);
  return numbers;
}

std::vector<pid_t> children_of(pid_t pid) {
  std::vector<pid_t> children;
  for (const int thread : numbered_entries(fmt::format("/proc/{}/task", pid))) {
    const auto list = read_file(fmt::format("/proc/{}/task/{}/children", pid, thread)).value_or("");
    char* rest = const_cast<char*>(list.c_str());
    while (const auto child = std::strtol(rest, &rest, 10)) {
      children.push_back(static_cast<pid_t>(child));
    }
  }
  return children;
}

std::vector<pid_t> tree_of(pid_t pid) {
  std::vector<pid_t> tree{pid};
  for (std::size_t next = 0; next < tree.size(); ++next) {
    const auto children = children_of(tree[next]);
    tree.insert(tree.end(), children.begin(), children.end());
  }
  return tree;
}

void end_descendants() {
  constexpr Seconds patience = 5;
  constexpr useconds_t pause_us = 300;
  // Only our own children are signalled: their ids cannot be reused until we reap them. Each death
  // hands us the next generation.
  for (const Seconds deadline = monotonic_now() + patience; monotonic_now() < deadline;) {
    for (const pid_t child : children_of(getpid())) kill(child, SIGKILL);
    pid_t reaped = 0;
    do {
      reaped = waitpid(-1, nullptr, WNOHANG);
    } while (reaped > 0);
    if (reaped < 0) return;
    usleep(pause_us);
  }
}

void close_other_descriptors(int kept) {
  for (const int descriptor : numbered_entries("/proc/self/fd")) {
    if (descriptor > STDERR_FILENO && descriptor != kept) close(descriptor);
  }
}

void raise_descriptor_limit() {
  constexpr rlim_t plenty = 65536;  // some programs loop over the whole limit
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::max(limit.rlim_cur, std::min(limit.rlim_max, plenty));
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace watchbill
