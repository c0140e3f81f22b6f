#include "plan/plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "base/nesting.hpp"
#include "plan/document.hpp"
#include "plan/fields.hpp"
#include "wire/status_block.hpp"

namespace watchbill {
namespace {

constexpr std::string_view set_up_again = "set the suite up again with this version of watchbill";
constexpr std::string_view correct_the_step = "correct what the step declares, and set it up again";

template <typename Id>
using Names = std::unordered_map<std::string, Id>;

// Whichever end is missing equals the other.
template <typename Amount>
std::optional<Range<Amount>> read_range(const Fields& fields, const char* target_name,
                                        const char* minimum_name, Amount least, Amount most) {
  const auto target = fields.whole(target_name, least, most);
  const auto minimum = fields.whole(minimum_name, least, most);
  if (!target && !minimum) return std::nullopt;
  if (target && minimum && *minimum > *target) {
    fields.refuse(fmt::format("'{}' is {}, more than '{}', {}", minimum_name, *minimum, target_name,
                              *target));
  }
  return Range<Amount>{static_cast<Amount>(minimum ? *minimum : *target),
                       static_cast<Amount>(target ? *target : *minimum)};
}

Range<int> read_counts(const Fields& fields, const char* target, const char* minimum, int least) {
  return read_range(fields, target, minimum, least, most_of_a_resource)
      .value_or(Range<int>{least, least});
}

int read_count(const Fields& fields, const char* name, int least, int most = most_of_a_resource) {
  return static_cast<int>(fields.whole(name, least, most).value_or(least));
}

PoolRequest read_pool(const Fields& fields) {
  PoolRequest pool{
      .workers = read_counts(fields, key(&PoolEntry::workers), key(&PoolEntry::min_workers), 1),
      .cores_per_worker = read_count(fields, key(&PoolEntry::cores_per_worker), 1),
      .pieces_per_worker =
          read_count(fields, key(&PoolEntry::pieces_per_worker), 1, most_pieces_per_worker),
      .retries = read_count(fields, key(&PoolEntry::retries), 0)};
  const auto name = fields.text(key(&PoolEntry::engine));
  for (const Engine engine : {Engine::embedded, Engine::dask}) {
    if (name == engine_name(engine)) pool.engine = engine;
  }
  if (!name.empty() && !pool.engine)
    fields.refuse_field(key(&PoolEntry::engine), R"("embedded" or "dask")");
  return pool;
}

Request read_request(const Fields& fields, const Names<SharedId>& shared) {
  Request request{
      .tasks = read_counts(fields, key(&StepEntry::ntasks), key(&StepEntry::min_tasks), 1),
      .cores_per_task = read_counts(fields, key(&StepEntry::cpus_per_task),
                                    key(&StepEntry::min_cpus_per_task), 1),
      .gpus = read_counts(fields, key(&StepEntry::gpus), key(&StepEntry::min_gpus), 0),
      .memory = read_range<MiB>(fields, key(&StepEntry::memory_mib),
                                key(&StepEntry::min_memory_mib), 1, most_memory),
      .threads = read_count(fields, key(&StepEntry::threads), 1),
      .alone = fields.flag(key(&StepEntry::alone)).value_or(false),
      .full_width = fields.flag(key(&StepEntry::full_width)).value_or(false)};
  if (const auto most = fields.whole(key(&StepEntry::max_tasks_per_node), 1, most_of_a_resource))
    request.max_tasks_per_node = static_cast<int>(*most);
  if (!fields.any(key(&StepEntry::pool)).is_null())
    request.pool = read_pool(fields.object(key(&StepEntry::pool)));
  if (request.pool && request.tasks.target > 1) {
    fields.refuse("it asks for both MPI tasks and workers, and a step can have only one of them");
  }
  request.may_span_nodes = fields.flag(key(&StepEntry::may_span_nodes))
                               .value_or(request.tasks.target > 1 || request.pool);
  for (const auto& name : fields.texts(key(&StepEntry::shared))) {
    const auto found = shared.find(name);
    if (found == shared.end()) fields.refuse(fmt::format("there is no shared input '{}'", name));
    request.shared.push_back(found->second);
  }
  std::ranges::sort(request.shared);
  request.shared.erase(std::ranges::unique(request.shared).begin(), request.shared.end());
  return request;
}

Step read_step(const Json& entry, const Names<SharedId>& shared) {
  const auto path =
      Fields(entry, "a step of the plan", set_up_again).required_text(key(&StepEntry::path));
  const Fields fields(entry, fmt::format("step '{}'", path), correct_the_step);
  Step step{.path = path,
            .name = fields.text(key(&StepEntry::name)),
            .log = fields.text(key(&StepEntry::log)),
            .inputs = fields.texts(key(&StepEntry::inputs)),
            .outputs = fields.texts(key(&StepEntry::outputs)),
            .needs = fields.texts(key(&StepEntry::needs)),
            .follows = fields.texts(key(&StepEntry::follows)),
            .after = fields.texts(key(&StepEntry::after)),
            .read_from = fields.texts(key(&StepEntry::read_from)),
            .request = read_request(fields, shared),
            .timeout = fields.seconds(key(&StepEntry::timeout)),
            .estimate = fields.seconds(key(&StepEntry::estimate)),
            .finished = fields.any(key(&StepEntry::finished)),
            .rerun_reason = fields.text(key(&StepEntry::rerun_reason)),
            .payload = fields.any(key(&StepEntry::payload))};
  if (step.name.empty()) step.name = path.substr(path.rfind('/') + 1);
  if (!step.finished.is_null() && !step.finished.is_object()) {
    fields.refuse_field(key(&StepEntry::finished), "a verdict");
  }
  return step;
}

Task read_task(const Json& entry, const Names<StepId>& steps) {
  const Fields fields(entry, "a task of the plan", set_up_again);
  Task task{.path = fields.required_text(key(&TaskEntry::path)),
            .log = fields.text(key(&TaskEntry::log))};
  for (const auto& path : fields.texts(key(&TaskEntry::steps))) {
    const auto found = steps.find(path);
    if (found == steps.end()) {
      fields.refuse(fmt::format("'{}' has the step '{}', which the plan lacks", task.path, path));
    }
    task.steps.push_back(found->second);
  }
  return task;
}

Json object_or_empty(const Fields& fields, const char* name) {
  const Json& value = fields.any(name);
  if (!value.is_null() && !value.is_object()) fields.refuse_field(name, "an object");
  return value.is_null() ? Json::object() : value;
}

}  // namespace

const char* engine_name(Engine engine) { return engine == Engine::dask ? "dask" : "embedded"; }

Plan read_plan(const Json& document) {
  const Fields fields(document, "the plan", set_up_again);
  if (fields.any(key(&PlanDocument::version)) != 1)
    fields.refuse_field(key(&PlanDocument::version), "1");
  if (nested_beyond(document, deepest_json))
    fields.refuse(fmt::format("it is nested more than {} deep", deepest_json));
  Plan plan{.suite = fields.text(key(&PlanDocument::suite)),
            .work_dir = fields.text(key(&PlanDocument::work_dir)),
            .record_dir = fields.text(key(&PlanDocument::record_dir)),
            .provenance = object_or_empty(fields, key(&PlanDocument::provenance)),
            .python = object_or_empty(fields, key(&PlanDocument::python)),
            .settings = object_or_empty(fields, key(&PlanDocument::settings))};
  if (plan.record_dir.empty()) plan.record_dir = plan.work_dir;

  Names<SharedId> shared;
  for (const Json& entry : fields.list(key(&PlanDocument::shared), most_steps)) {
    const Fields input(entry, "a shared input", "correct the wb.Shared, and set it up again");
    const auto id = input.required_text(key(&SharedEntry::key));
    if (!shared.emplace(id, static_cast<SharedId>(plan.shared.size())).second) continue;
    plan.shared.push_back({id, input.text(key(&SharedEntry::name)),
                           input.whole(key(&SharedEntry::memory_mib), 0, most_memory).value_or(0),
                           input.any(key(&SharedEntry::recipe)),
                           input.text(key(&SharedEntry::recipe_file))});
  }

  Names<StepId> steps;
  const auto& entries = fields.list(key(&PlanDocument::steps), most_steps);
  plan.steps.reserve(entries.size());
  for (const Json& entry : entries) {
    const auto id = static_cast<StepId>(plan.steps.size());
    const Step& step = plan.steps.emplace_back(read_step(entry, shared));
    if (!steps.emplace(step.path, id).second) {
      fields.refuse(fmt::format("two steps have the path '{}'", step.path));
    }
  }
  for (const Json& entry : fields.list(key(&PlanDocument::tasks), most_steps)) {
    plan.tasks.push_back(read_task(entry, steps));
  }
  return plan;
}

}  // namespace watchbill
