#include "resident/marked.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.hpp"
#include "base/process_tree.hpp"
#include "cluster/rank_table.hpp"

namespace watchbill {

std::vector<pid_t> marked_processes(const std::string& marker) {
  const std::string wanted = '\0' + fmt::format("{}={}", rank_marker, marker) + '\0';
  std::vector<pid_t> found;
  for (const pid_t pid : numbered_entries("/proc")) {
    const auto path = fmt::format("/proc/{}/environ", pid);
    struct stat about{};
    if (stat(path.c_str(), &about) < 0 || about.st_uid != geteuid()) continue;
    if (('\0' + read_file(path).value_or("")).find(wanted) != std::string::npos) {
      found.push_back(pid);
    }
  }
  return found;
}

}  // namespace watchbill
