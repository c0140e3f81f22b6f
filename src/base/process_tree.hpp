// Finding and ending the processes below one, from /proc.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace watchbill {

// Orphans below this process become its children, so that none escapes by daemonising.
void adopt_orphans();

std::vector<pid_t> children_of(pid_t pid);

// The process and all below it, parents first.
std::vector<pid_t> tree_of(pid_t pid);

// Kills and reaps all below this process, which must have called adopt_orphans. Gives up after a
// few seconds on any that the kernel will not let die.
void end_descendants();

// The numbers among a directory's entries, such as /proc's processes.
std::vector<int> numbered_entries(const std::string& directory);

// Closes every descriptor but the standard three and this one.
void close_other_descriptors(int kept);

// A run holds a socket for each node and each worker, which can pass the usual soft limit.
void raise_descriptor_limit();

}  // namespace watchbill
