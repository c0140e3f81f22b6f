// What a check says: each violation with its fix, and the report as text.
#pragma once

#include <string>

#include "plan/plan.hpp"

namespace watchbill::check {

bool is_rule(const std::string& kind);

// From a notebook's entry whose kind is a rule. Paths in the work directory are given relative to
// it, except in `subject`.
Json describe_violation(const Plan& plan, const Step& step, const Json& entry);

// One of the report's `steps`, and the whole report.
std::string step_text(const Json& step);
std::string report_text(const Json& report);

}  // namespace watchbill::check
