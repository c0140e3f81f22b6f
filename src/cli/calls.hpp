// What the commands ask of Python. Each call is a struct that holds the function's keywords.
#pragma once

#include <map>
#include <vector>

#include "base/fields.hpp"

namespace watchbill::calls {

using Text = std::string;
using Texts = std::vector<std::string>;

// What the user asks of a set-up, besides its tasks. The catalog stores it, to repeat the set-up.
struct SetUpRequest {
  Text work_dir;
  Text suite = "custom";
  Nullable<Text> config_file, baseline_dir, machine;
  bool clean = false;
  std::map<Text, std::map<Text, Text>> options;  // by section, where "" is the component's own
  FIELDS(SetUpRequest, work_dir, suite, config_file, baseline_dir, machine, clean, options)
};

// The suite's job script. Where none was written, there are only warnings.
struct JobScript {
  Texts warnings;
  std::optional<Text> file, submit;
  std::optional<int> nodes;
  FIELDS(JobScript, warnings, file, submit, nodes)
};

struct SetUpSummary {
  Text suite, work_dir;
  Texts tasks;
  std::int64_t steps = 0, cached = 0, target_cores = 0, minimum_cores = 0;
  JobScript job;
  FIELDS(SetUpSummary, suite, work_dir, tasks, steps, cached, target_cores, minimum_cores, job)
};

struct SetUpTasks {
  static constexpr auto entry = "watchbill.commands.setting_up:set_up_tasks";
  using Result = SetUpSummary;
  Nullable<Text> source;
  Texts tasks, numbers, cached, free_running;
  SetUpRequest request;
  FIELDS(SetUpTasks, source, tasks, numbers, cached, free_running, request)
};

struct SetUpSuite {
  static constexpr auto entry = "watchbill.commands.setting_up:set_up_suite";
  using Result = SetUpSummary;
  Nullable<Text> source;
  Text component, suite;
  SetUpRequest request;
  FIELDS(SetUpSuite, source, component, suite, request)
};

struct WriteJobScript {
  static constexpr auto entry = "watchbill.commands.planning:write_job_script";
  using Result = JobScript;
  Text directory = ".";
  Nullable<Text> suite;
  Nullable<int> nodes;
  FIELDS(WriteJobScript, directory, suite, nodes)
};

struct CacheCopy {
  Text output, copy;
  FIELDS(CacheCopy, output, copy)
};

struct CacheUpdate {
  std::vector<CacheCopy> copies;
  Texts maps;
  FIELDS(CacheUpdate, copies, maps)
};

struct UpdateCache {
  static constexpr auto entry = "watchbill.setup.cache:update_cache";
  using Result = CacheUpdate;
  Texts steps;
  Nullable<Text> date;
  bool dry_run = false;
  FIELDS(UpdateCache, steps, date, dry_run)
};

struct StepRow {
  Text name, path;
  FIELDS(StepRow, name, path)
};

struct TaskRow {
  int number = 0;
  Text path, name, component, subdir;
  std::vector<StepRow> steps;
  FIELDS(TaskRow, number, path, name, component, subdir, steps)
};

struct ListTasks {
  static constexpr auto entry = "watchbill.commands.listing:list_tasks";
  using Result = std::vector<TaskRow>;
  Nullable<Text> source, expression;
  Nullable<int> number;
  FIELDS(ListTasks, source, expression, number)
};

struct MachineRow {
  Text name;
  Texts files;
  FIELDS(MachineRow, name, files)
};

struct ListMachines {
  static constexpr auto entry = "watchbill.commands.listing:list_machines";
  using Result = std::vector<MachineRow>;
  Nullable<Text> source;
  FIELDS(ListMachines, source)
};

struct SuiteRow {
  Text component, name, file;
  Texts tasks;
  std::optional<Text> error;
  FIELDS(SuiteRow, component, name, file, tasks, error)
};

struct ListSuites {
  static constexpr auto entry = "watchbill.commands.listing:list_suites";
  using Result = std::vector<SuiteRow>;
  Nullable<Text> source;
  FIELDS(ListSuites, source)
};

struct LoadPlan {
  static constexpr auto entry = "watchbill.commands.planning:load_plan";
  using Result = Json;   // for read_plan, which can say what is wrong with it
  Text directory = ".";  // a suite's, a task's or a step's
  Nullable<Text> suite;
  Text mode = "plan";  // which writes nothing; or "parallel" or "serial"
  Texts steps;         // if it is empty, those that run by default
  Texts skip_steps;
  bool declared_edges_only = false;
  bool locked = false;  // the caller holds the work directory's lock
  FIELDS(LoadPlan, directory, suite, mode, steps, skip_steps, declared_edges_only, locked)
};

}  // namespace watchbill::calls
