// One run at a time in a work directory. The kernel drops the lock when its holder dies, so a dead
// run never blocks the next.
#pragma once

#include <optional>
#include <string>

#include "base/descriptor.hpp"
#include "base/files.hpp"

namespace watchbill {

class WorkLock {
 public:
  // Creates the directory if need be. Throws Refusal, naming the owner, if a live run holds it.
  explicit WorkLock(const Path& work_dir);

  // Who holds it, as "process 4312 on login1". Only for a process that holds no lock there itself:
  // closing any descriptor of a file drops a process's POSIX locks on it.
  static std::optional<std::string> owner(const Path& work_dir);

 private:
  Descriptor file_;
};

std::string this_process();  // as WorkLock::owner names it

}  // namespace watchbill
