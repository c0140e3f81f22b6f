// What a check says: each violation with its fix, and the report as text.
#pragma once

#include <string>

#include "check/notebook.hpp"
#include "check/report.hpp"
#include "plan/plan.hpp"

namespace watchbill::check {

bool is_rule(const std::string& kind);

// From a notebook's entry whose kind is a rule. Paths in the work directory are given relative to
// it, except in `subject`.
Violation describe_violation(const Plan& plan, const Step& step, const NotebookEntry& entry);

std::string step_text(const StepReport& step);
std::string report_text(const CheckReport& report);

}  // namespace watchbill::check
