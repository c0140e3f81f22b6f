// From what the tracers wrote down to the rules that each step broke. A read can be judged only
// here, when it is known who wrote what.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "check/rules.hpp"
#include "plan/graph.hpp"

namespace watchbill::check {

// Everything in one step's notebooks. Each entry has `file`, `line` and `direct` if its stack is
// known.
using Entries = std::vector<Json>;

// Takes faulthandler's stacks, and returns for each its `file`, `line` and `direct`, or {}.
using Locator = std::function<Json(const Json& stacks)>;

Entries read_notebooks(const Path& directory, const Locator& locate);

std::string directory_of(const Plan& plan, const Step& step);

// A violation has `rule`, `subject`, `message` and `fix`, and `file`, `line`, `piece` and `writer`,
// which may be null. `seen` is indexed by step, and empty for those that did not run.
std::vector<std::vector<Json>> find_violations(const Plan& plan, const Graph& graph,
                                               const std::vector<Entries>& seen);

}  // namespace watchbill::check
