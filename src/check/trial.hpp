// Running chosen steps under the tracer, in a scratch directory, by the same loop as any run.
#pragma once

#include <functional>
#include <vector>

#include "base/interpreter.hpp"
#include "check/violations.hpp"

namespace watchbill::check {

// Runs a plan, and returns the exit status.
using Runner = std::function<int(const Plan&)>;

// A signal ended the run.
struct Interrupted {
  int status;
};

class Trial {
 public:
  // `throwaway`: the plan's work directory is in `scratch` already, and needs no copy. `graph` has
  // the edges that the steps declared. `to_run` is by step. All must outlive it.
  Trial(const Interpreter& python, const Plan& plan, const Graph& graph, const Path& scratch,
        bool throwaway, bool traced, const std::vector<bool>& to_run);

  // Runs these steps, side by side or `in_order`. Throws Refusal and Interrupted.
  void run(const Runner& runner, const std::vector<bool>& steps, bool in_order);

  // By step. Empty for one that has not run.
  [[nodiscard]] const std::vector<Entries>& seen() const { return seen_; }
  // By step: why it did not run to its end, or empty.
  [[nodiscard]] const std::vector<std::string>& failures() const { return failures_; }

 private:
  [[nodiscard]] Path notebooks(std::size_t step) const;
  [[nodiscard]] Brief brief(const std::vector<bool>& to_run, bool traced) const;
  [[nodiscard]] Plan plan_for(const std::vector<bool>& steps, bool in_order) const;
  void read_record();

  const Interpreter& python_;
  const Plan& plan_;
  const Graph& graph_;
  View view_;
  std::vector<std::string> modules_;
  std::vector<Entries> seen_;
  std::vector<std::string> failures_;
};

}  // namespace watchbill::check
