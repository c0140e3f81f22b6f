// A resident's whole life. Neither function returns: each ends everything below it, then exits.
#pragma once

#include "base/descriptor.hpp"
#include "base/interpreter.hpp"

namespace watchbill {

// In a child that the scheduler's process has just forked.
[[noreturn]] void run_forked_resident(const Interpreter& python, Descriptor scheduler);

// In a process that a launcher started. The invitation is in that file or, given "-", on standard
// input.
[[noreturn]] void run_launched_resident(const Interpreter& python,
                                        const std::string& invitation_file);

}  // namespace watchbill
