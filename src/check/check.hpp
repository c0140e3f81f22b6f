// Checks that steps keep the rules which make them safe side by side.
#pragma once

#include <string>
#include <vector>

#include "check/trial.hpp"

namespace watchbill::check {

inline constexpr int check_version = 1;

struct CheckOptions {
  std::vector<std::string> steps;  // names or paths; empty: all
  Path scratch;                    // resolved, and ours alone
  bool throwaway = false;          // the plan's work directory is "work" in there
};

// Runs the chosen steps, and the unfinished ones that they depend on, leaving the work directory as
// it is. Throws Refusal and Interrupted.
CheckReport check_steps(const Interpreter& python, const Plan& plan, const Runner& runner,
                        const CheckOptions& options);

// Adds the report to watchbill_check.json, which keeps the latest result of every step.
void store_report(const Path& work_dir, const CheckReport& report);

}  // namespace watchbill::check
