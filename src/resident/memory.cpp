#include "resident/memory.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "base/files.hpp"

namespace watchbill {
namespace {

std::string proc_file(pid_t pid, const char* name) {
  return read_file(fmt::format("/proc/{}/{}", pid, name)).value_or("");
}

KiB figure(const std::string& text, std::string_view label) {
  const auto start = text.find(label);
  if (start == std::string::npos) return 0;
  return std::strtoll(text.c_str() + start + label.size(), nullptr, 10);
}

}  // namespace

ProcessStatus read_status(pid_t pid) {
  const auto text = proc_file(pid, "status");
  return {.resident = figure(text, "\nVmRSS:"),
          .anonymous = figure(text, "\nRssAnon:"),
          .shared_memory = figure(text, "\nRssShmem:"),
          .stopped = text.find("\nState:\tT") != std::string::npos};
}

KiB memory_taken(const std::vector<pid_t>& processes, const Allowances& allowances) {
  KiB largest = 0;        // what the biggest holds by itself
  KiB private_total = 0;  // pages that exactly one of them has
  KiB common = 0;         // pages that one made and then forked with
  for (const pid_t pid : processes) {
    const auto status = read_status(pid);
    const KiB inputs = std::min(status.shared_memory, allowances.shared_inputs);
    const KiB held = status.anonymous + status.shared_memory - inputs;
    largest = std::max(largest, held - allowances.inherited);
    if (processes.size() == 1) break;  // smaps_rollup walks every page, so avoid it if we can
    const KiB dirty = figure(proc_file(pid, "smaps_rollup"), "\nPrivate_Dirty:");
    private_total += std::clamp<KiB>(dirty - inputs, 0, held);
    common = std::max(common, held - dirty - allowances.inherited);
  }
  return std::max(largest, private_total + common);
}

bool machine_is_short_of_memory() {
  const auto text = read_file("/proc/meminfo").value_or("");
  return figure(text, "MemAvailable:") * 50 < figure(text, "MemTotal:");
}

}  // namespace watchbill
