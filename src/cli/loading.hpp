// Getting the plan of what is set up in a directory.
#pragma once

#include "base/interpreter.hpp"
#include "plan/plan.hpp"

namespace watchbill {

struct PlanChoice {
  std::string directory = ".";  // a suite's, a task's or a step's
  std::optional<std::string> suite;
  std::string mode = "plan";       // which writes nothing; or "parallel" or "serial"
  std::vector<std::string> steps;  // none: those that run by default
  std::vector<std::string> skip_steps;
  bool declared_edges_only = false;
  std::vector<std::string> rerun;  // globs on the paths and names of steps to run even if finished
  bool locked = false;             // the caller holds the work directory's lock
};

// Throws Refusal.
Plan load_plan(const Interpreter& python, const PlanChoice& choice);

}  // namespace watchbill
