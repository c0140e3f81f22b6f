// How much memory a step or worker has taken, from /proc.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

#include "base/units.hpp"

namespace watchbill {

using KiB = std::int64_t;

constexpr MiB to_mib(KiB size) { return (size + 1023) / 1024; }

struct ProcessStatus {
  KiB resident = 0;
  KiB anonymous = 0;
  KiB shared_memory = 0;
  bool stopped = false;
};

// All zero for a process that is gone.
ProcessStatus read_status(pid_t pid);

// What processes are not charged for, since it exists once a node however many of them there are.
struct Allowances {
  KiB inherited = 0;      // the fork server's anonymous memory
  KiB shared_inputs = 0;  // booked apart
};

// No page is counted twice. Where the kernel's totals cannot tell whose a page is, it is left out,
// so that nothing is killed for memory that it did not take.
KiB memory_taken(const std::vector<pid_t>& processes, const Allowances& allowances);

// Whether the kernel has almost nothing left to give.
bool machine_is_short_of_memory();

}  // namespace watchbill
