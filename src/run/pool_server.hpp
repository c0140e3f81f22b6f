// The scheduler's process for a wb.Pool: a run of one lease, whose driver is the caller.
#pragma once

#include "base/descriptor.hpp"
#include "base/interpreter.hpp"

namespace watchbill {

// Reads the caller's request from the socket, and exits when the caller says so or is gone.
[[noreturn]] void serve_pool(const Interpreter& python, Descriptor caller);

}  // namespace watchbill
