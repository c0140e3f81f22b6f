// What a check found, as `--json` prints it and as watchbill_check.json stores it.
#pragma once

#include <vector>

#include "base/fields.hpp"
#include "base/units.hpp"

namespace watchbill::check {

struct Violation {
  std::string rule, subject, message, fix;
  Nullable<std::string> file;
  Nullable<int> line;
  Nullable<std::string> piece, writer;
  std::optional<bool> kept_in_order;  // its task's order makes it harmless, so the step passes
  FIELDS(Violation, rule, subject, message, fix, file, line, piece, writer, kept_in_order)
};

struct StepReport {
  std::string path;
  Seconds checked_at = 0;
  std::string status;                 // "pass", "fail", "unchecked" or "skipped"
  std::optional<std::string> reason;  // why it was skipped
  bool files_checked = false;
  std::vector<Violation> violations;
  std::vector<std::string> unchecked;
  FIELDS(StepReport, path, checked_at, status, reason, files_checked, violations, unchecked)
};

struct CheckReport {
  int version = 0;
  bool passed = false;
  std::vector<StepReport> steps;
  FIELDS(CheckReport, version, passed, steps)
};

}  // namespace watchbill::check
