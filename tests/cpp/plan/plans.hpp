// Plans written in a line, for tests.
#pragma once

#include <string>

#include "base/refusal.hpp"
#include "plan/graph.hpp"

namespace watchbill {

// `steps` is the inside of the plan's list of steps, and `rest` its other fields.
inline Plan plan_of(const std::string& steps, const std::string& rest = "{}") {
  Json document = Json::parse(rest);
  document["version"] = 1;
  document["steps"] = Json::parse("[" + steps + "]");
  return read_plan(document);
}

inline Graph graph_of(const Plan& plan) {
  return build_graph(plan, [](const std::string& file) { return file.starts_with("/data/"); });
}

// "cause | hint", or "accepted".
template <typename Action>
std::string refusal_of(const Action& action) {
  try {
    action();
  } catch (const Refusal& refusal) {
    return refusal.what() + (" | " + refusal.hint());
  }
  return "accepted";
}

}  // namespace watchbill
