// From what the tracers wrote down to the rules that each step broke. A read can be judged only
// here, when it is known who wrote what.
#pragma once

#include <string>
#include <vector>

#include "base/interpreter.hpp"
#include "check/brief.hpp"
#include "check/report.hpp"
#include "plan/graph.hpp"

namespace watchbill::check {

using Entries = std::vector<NotebookEntry>;
using Violations = std::vector<std::vector<Violation>>;  // by step

// Everything in one step's notebooks. Python turns each stack into a line of the user's `modules`.
Entries read_notebooks(const Path& directory, const Interpreter& python,
                       const std::vector<std::string>& modules);

std::string directory_of(const Plan& plan, const Step& step);

// `seen` is indexed by step, and empty for those that did not run.
Violations find_violations(const Plan& plan, const Graph& graph, const std::vector<Entries>& seen);

}  // namespace watchbill::check
