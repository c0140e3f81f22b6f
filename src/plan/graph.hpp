// Which step waits for which, from declared dependencies and from files that one step makes and
// another reads.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "plan/plan.hpp"

namespace watchbill {

struct Edge {
  StepId step;
  bool blocks = true;  // the earlier step's failure blocks the later
};

struct Graph {
  // Each is indexed by step.
  std::vector<std::vector<Edge>> before;
  std::vector<std::vector<Edge>> after;
  std::vector<bool> finished;             // complete, and nothing that it depends on is to run
  std::vector<std::string> rerun_reason;  // empty unless a stored verdict is being set aside

  std::vector<StepId> order;  // every step after all that it waits for; suite order otherwise
};

// Throws Refusal for a cycle, two makers of one file, or an input that nothing makes and that
// `exists` does not find.
Graph build_graph(const Plan& plan, const std::function<bool(const std::string&)>& exists);

// By step: its own duration plus the longest chain of steps that wait for it. Finished steps take
// no time.
std::vector<Seconds> path_lengths(const Graph& graph, std::vector<Seconds> durations);

// Each unknown duration becomes the median of the known ones, or a second if none is known.
std::vector<Seconds> guess_missing(const std::vector<std::optional<Seconds>>& durations);

}  // namespace watchbill
