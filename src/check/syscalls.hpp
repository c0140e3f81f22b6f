// The system calls that stop a traced thread, and what each does to the paths it is given. All
// others run at full speed.
#pragma once

#include <vector>

#include "check/tracee.hpp"

namespace watchbill::check {

enum class Use { look, read, change, create, remove, move_away, move_onto, enter };

struct PathArgument {
  int directory;  // the position of the descriptor that a relative path starts from; -1: none
  int path;
  Use use;
  bool follows = true;  // a symbolic link in the last place
};

struct Call {
  enum class Kind { paths, print, signal_return } kind = Kind::paths;
  std::vector<PathArgument> paths;
};

// Holds for this thread and all it starts, for good. Without a tracer these calls then fail.
// Returns 0 or an errno.
int install_filter();

// `which` is the message of the PTRACE_EVENT_SECCOMP stop.
Call decode_call(unsigned long which, const Tracee& tracee);

}  // namespace watchbill::check
