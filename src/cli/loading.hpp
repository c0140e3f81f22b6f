// Getting the plan of what is set up in a directory.
#pragma once

#include "base/interpreter.hpp"
#include "cli/calls.hpp"
#include "plan/plan.hpp"

namespace watchbill {

// `rerun` has globs on the paths and names of steps to run even if finished. Throws Refusal.
Plan load_plan(const Interpreter& python, const calls::LoadPlan& choice,
               const std::vector<std::string>& rerun = {});

}  // namespace watchbill
