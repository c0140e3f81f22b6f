#include "plan/trace.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_map>

#include "base/nesting.hpp"
#include "base/refusal.hpp"
#include "plan/fields.hpp"

namespace watchbill {
namespace {

constexpr int task_depth = 4;  // workflow, specification or execution, tasks, one of them
constexpr std::string_view format_hint = "give a WfFormat 1.5 trace, as WfCommons writes them";

struct Execution {
  std::string id;
  std::optional<Seconds> runtime;
  int cores = 1;
  MiB memory = 0;
};

// Takes each task as the parser finishes it and keeps nothing else, since most of a trace is lists
// of files and commands.
class Reader {
 public:
  explicit Reader(const std::string& source) : source_(source) {}

  bool keep(int depth, Json::parse_event_t event, const Json& value) {
    if (depth > deepest_json) refuse(fmt::format("it is nested more than {} deep", deepest_json));
    if (event == Json::parse_event_t::key && depth <= task_depth + 1) {
      const auto& key = value.get_ref<const std::string&>();
      if (depth < task_depth) keys_.at(depth) = key;
      return is_wanted(depth, key);
    }
    if (event != Json::parse_event_t::object_end || !value.is_object()) return true;
    if (depth != task_depth || keys_[1] != "workflow" || keys_[3] != "tasks") {
      // A sound trace leaves four, and the parser's time grows with the square of their number.
      if (++objects_kept_ > deepest_json) refuse("it has objects where WfFormat has none");
      return true;
    }
    if (std::max(plan_.steps.size(), executions_.size()) > most_steps) {
      refuse(fmt::format("it has more than {} tasks", most_steps));
    }
    if (keys_[2] == "specification") add_specification(value);
    if (keys_[2] == "execution") add_execution(value);
    return false;
  }

  Plan finish(const Json& rest) && {
    const Fields fields(rest, source_, format_hint);
    if (plan_.steps.empty()) refuse("it has no tasks under workflow.specification.tasks");
    for (const char* part : {"/workflow/specification/tasks", "/workflow/execution/tasks"}) {
      const Json::json_pointer tasks(part);
      if (rest.contains(tasks) && !rest[tasks].empty()) refuse("each task must be an object");
    }
    plan_.suite = fields.text("name");
    std::unordered_map<std::string_view, Step*> steps(plan_.steps.size());
    for (Step& step : plan_.steps) {
      if (!steps.emplace(step.path, &step).second) {
        refuse(fmt::format("two tasks have the id '{}'", step.path));
      }
    }
    const auto named = [&](const std::string& id) -> Step& {
      const auto found = steps.find(id);
      if (found == steps.end())
        refuse(fmt::format("it names a task '{}' but does not specify it", id));
      return *found->second;
    };
    for (std::size_t i = 0; i < children_.size(); ++i) {
      for (const auto& parent : plan_.steps[i].needs) named(parent);
    }
    for (std::size_t i = 0; i < children_.size(); ++i) {
      for (const auto& child : children_[i]) named(child).needs.push_back(plan_.steps[i].path);
    }
    for (const Execution& execution : executions_) {
      Step& step = named(execution.id);
      step.estimate = execution.runtime;
      step.request.cores_per_task = {execution.cores, execution.cores};
      if (execution.memory > 0) step.request.memory = {execution.memory, execution.memory};
    }
    return std::move(plan_);
  }

  [[noreturn]] void refuse(std::string_view fault) const {
    throw Refusal(fmt::format("{}: {}", source_, fault), std::string(format_hint));
  }

 private:
  static bool is_wanted(int depth, std::string_view key) {
    if (depth == 1) return key == "workflow" || key == "name";
    if (depth == 2) return key == "specification" || key == "execution";
    if (depth == 3) return key == "tasks";
    return key == "id" || key == "parents" || key == "children" || key == "runtimeInSeconds" ||
           key == "coreCount" || key == "memoryInBytes";
  }

  [[nodiscard]] std::pair<std::string, Fields> open(const Json& task) const {
    auto id = Fields(task, "a task of " + source_, format_hint).required_text("id");
    Fields fields(task, fmt::format("task '{}' of {}", id, source_), format_hint);
    return {std::move(id), std::move(fields)};
  }

  void add_specification(const Json& task) {
    const auto [id, fields] = open(task);
    plan_.steps.push_back({.path = id, .needs = fields.texts("parents")});
    children_.push_back(fields.texts("children"));
  }

  void add_execution(const Json& task) {
    const auto [id, fields] = open(task);
    const auto cores = fields.number("coreCount", most_of_a_resource).value_or(1);
    const auto bytes = fields.number("memoryInBytes", most_memory * bytes_per_mib).value_or(0);
    executions_.push_back({id, fields.seconds("runtimeInSeconds"),
                           std::max(1, static_cast<int>(std::ceil(cores))),
                           static_cast<MiB>(std::ceil(bytes / bytes_per_mib))});
  }

  const std::string& source_;
  std::array<std::string, task_depth> keys_;  // the way to where the parser is, by depth
  int objects_kept_ = 0;
  Plan plan_;
  std::vector<std::vector<std::string>> children_;  // by step
  std::vector<Execution> executions_;
};

}  // namespace

Plan read_trace(std::string_view text, const std::string& source) {
  Reader reader(source);
  Json rest;
  try {
    rest = Json::parse(text, [&](int depth, Json::parse_event_t event, const Json& value) {
      return reader.keep(depth, event, value);
    });
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    reader.refuse(fmt::format("it is not JSON: {:.200}", message.substr(message.find(' ') + 1)));
  }
  return std::move(reader).finish(rest);
}

}  // namespace watchbill
