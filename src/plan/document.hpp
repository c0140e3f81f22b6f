// A plan as Python writes it. `read_plan` checks each field, and plan.hpp says what each means.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/fields.hpp"
#include "base/units.hpp"

namespace watchbill {

struct PoolEntry {
  int workers, min_workers, cores_per_worker, pieces_per_worker, retries;
  std::optional<std::string> engine;
  FIELDS(PoolEntry, workers, min_workers, cores_per_worker, pieces_per_worker, retries, engine)
};

struct StepEntry {
  std::string path, name;
  std::vector<std::string> inputs, outputs;
  int ntasks, min_tasks, cpus_per_task, min_cpus_per_task, threads, gpus, min_gpus;
  std::optional<MiB> memory_mib, min_memory_mib;
  std::optional<int> max_tasks_per_node;
  std::optional<bool> may_span_nodes, alone, full_width;
  std::optional<Seconds> timeout, estimate;
  std::optional<PoolEntry> pool;
  std::optional<std::vector<std::string>> shared, needs, follows, after, read_from;
  std::optional<std::string> log, rerun_reason;
  std::optional<Json> finished, payload;
  FIELDS(StepEntry, path, name, inputs, outputs, ntasks, min_tasks, cpus_per_task,
         min_cpus_per_task, threads, gpus, min_gpus, memory_mib, min_memory_mib, max_tasks_per_node,
         may_span_nodes, alone, full_width, timeout, estimate, pool, shared, needs, follows, after,
         read_from, log, rerun_reason, finished, payload)
};

struct TaskEntry {
  std::string path;
  std::vector<std::string> steps;
  std::optional<std::string> log;
  FIELDS(TaskEntry, path, steps, log)
};

struct SharedEntry {
  std::string key, name;
  MiB memory_mib;
  std::string recipe;  // in base 64; empty if it is so large that it is in `recipe_file`
  std::optional<std::string> recipe_file;
  FIELDS(SharedEntry, key, name, memory_mib, recipe, recipe_file)
};

struct ModuleEntry {
  std::string module;
  std::optional<std::string> file;  // if it cannot be found by its name
  FIELDS(ModuleEntry, module, file)
};

// What the fork servers import, and what they then call.
struct PythonEntry {
  std::string runner;               // the entry point that runs a step
  std::optional<std::string> warm;  // one to call once on each node, after the imports
  bool observe;                     // whether what the steps use is observed
  std::vector<std::string> path;
  std::vector<ModuleEntry> imports;
  std::optional<std::vector<std::string>> waived_rules;  // that the check does not hold steps to
  std::optional<bool> ordered_tasks;  // a task keeps its order if its steps share undeclared files
  FIELDS(PythonEntry, runner, warm, observe, path, imports, waived_rules, ordered_tasks)
};

struct PlanDocument {
  int version;
  std::string suite, work_dir, record_dir;
  std::map<std::string, std::string> provenance, settings;
  PythonEntry python;
  std::vector<SharedEntry> shared;
  std::vector<TaskEntry> tasks;
  std::vector<StepEntry> steps;
  FIELDS(PlanDocument, version, suite, work_dir, record_dir, provenance, settings, python, shared,
         tasks, steps)
};

// The name of a member, as in key(&StepEntry::log), so that a misspelt one does not compile.
template <typename Struct, typename Member>
const char* key(Member Struct::* member) {
  static const Struct example{};
  static const auto names = [] {
    std::map<const void*, std::string> found;
    for_each_field(example, [&](auto name, const auto& field) { found[&field] = name; });
    return found;
  }();
  return names.at(&(example.*member)).c_str();
}

}  // namespace watchbill
