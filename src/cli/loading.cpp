#include "cli/loading.hpp"

namespace watchbill {

Plan load_plan(const Interpreter& python, const PlanChoice& choice) {
  return read_plan(
      call_in_child(python, "watchbill.commands:load_plan",
                    {{"directory", std::filesystem::absolute(choice.directory).string()},
                     {"suite", or_null(choice.suite)},
                     {"mode", choice.mode},
                     {"steps", choice.steps.empty() ? Json() : Json(choice.steps)},
                     {"skip_steps", choice.skip_steps},
                     {"declared_edges_only", choice.declared_edges_only}}));
}

}  // namespace watchbill
