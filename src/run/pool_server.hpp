// The scheduler's process for a wb.Pool: a run of one lease, whose driver is the caller.
#pragma once

#include "base/descriptor.hpp"
#include "base/interpreter.hpp"
#include "cluster/allocation.hpp"

namespace watchbill {

// The caller's first message. It is answered with the lease's terms, or refused.
struct StartPool {
  std::vector<std::string> path;     // the caller's sys.path
  std::vector<std::string> preload;  // modules
  Json step;                         // this and `shared` are as they would be in a plan
  Json shared;
  Pretence pretence;
  bool fills = false;  // it wants as many workers as the allocation holds, whatever `step` says
  MESSAGE(StartPool, path, preload, step, shared, pretence, fills)
};

// Reads the caller's request from the socket, and exits when the caller says so or is gone.
[[noreturn]] void serve_pool(const Interpreter& python, Descriptor caller);

}  // namespace watchbill
