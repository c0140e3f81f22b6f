// setup, suite, job and cache. Python does the work, since it touches the users' objects.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <memory>

#include "base/command.hpp"
#include "base/refusal.hpp"
#include "base/units.hpp"
#include "base/work_lock.hpp"
#include "cli/commands.hpp"
#include "plan/plan.hpp"

namespace watchbill {
namespace {

// The options that `setup` and `suite` have in common.
void add_request_options(CLI::App& command, calls::SetUpRequest& request) {
  const auto sets = [&request](const char* section, const char* option) {
    return [&request, section, option](const std::string& value) {
      if (!value.empty()) request.options[section][option] = value;
    };
  };
  command.add_option("-w,--work_dir", request.work_dir, "Where to set up")->required();
  command.add_option("-f,--config_file", request.config_file, "Options that override all others");
  command.add_option("-m,--machine", request.machine, "A machine's name, or its config file");
  command.add_option("-b,--baseline_dir", request.baseline_dir,
                     "An earlier work directory to compare outputs with");
  command.add_option_function<std::string>("-p,--component_path", sets("paths", "component_path"),
                                           "Where the model is built: sets [paths] component_path");
  command.add_option_function<std::string>("--model", sets("", "model"),
                                           "Sets `model` in the component's section");
  command.add_flag_callback("--copy_executable",
                            std::bind_front(sets("setup", "copy_executable"), "True"),
                            "Sets [setup] copy_executable");
  command.add_flag_callback("--concurrent_steps",
                            std::bind_front(sets("job", "concurrent_steps"), "True"),
                            "Sets [job] concurrent_steps");
  command.add_flag("--clean_tasks", request.clean,
                   "First delete the directories of these tasks and their steps, results and all");
  const auto refuse = [](const auto& /*value*/) {
    throw Refusal("watchbill does not build models",
                  "build it yourself, and give its path with -p");
  };
  command.add_flag_function("--build,--clean_build,--quiet_build,--debug", refuse)->group("");
  command.add_option_function<std::string>("--branch,--cmake_flags", refuse)->group("");
}

void print_warnings(const calls::JobScript& job) {
  for (const auto& warning : job.warnings) fmt::print(stderr, "warning: {}\n", warning);
}

void print_summary(const calls::SetUpSummary& done) {
  print_warnings(done.job);
  fmt::print("Set up {} with {}{}:\n  {}\n", count_of(std::ssize(done.tasks), "task"),
             count_of(done.steps, "step"),
             done.cached > 0 ? fmt::format(" ({} cached)", done.cached) : "",
             fmt::join(done.tasks, "\n  "));
  fmt::print("target cores: {}\nminimum cores: {}\n", done.target_cores, done.minimum_cores);
  fmt::print("Run it in {} with: watchbill parallel {}\n", done.work_dir,
             shell_words({done.suite}));
  if (const auto& job = done.job; job.file) {
    fmt::print("or on {} with: {} {}\n", count_of(*job.nodes, "node"), *job.submit,
               shell_words({Path(*job.file).filename().string()}));
  }
}

template <typename Call>
void set_up_with(CLI::App& command, const std::shared_ptr<Call>& call, const Interpreter& python) {
  add_source_argument(command, call->source);
  add_request_options(command, call->request);
  command.callback([call, &python] {
    const WorkLock lock(call->request.work_dir);
    print_summary(call_in_child(python, *call));
  });
}

void add_setup(CLI::App& app, Invocation& invocation) {
  auto options = std::make_shared<calls::SetUpTasks>();
  auto& command = *app.add_subcommand("setup", "Set tasks up in a work directory");
  command.footer("Example: watchbill setup ocean.py -t ocean/channel/default -w work");
  command.add_option("-t,--tasks", options->tasks, "The tasks' paths (default: all of the source)");
  command.add_option("-n,--task_number", options->numbers,
                     "The tasks' numbers from `list`; a suffix c caches every step");
  command.add_option("--suite_name", options->request.suite,
                     "The name to run them by (default: custom)");
  command.add_option("--cached", options->cached,
                     "Steps of one task to link from the cache, or _all");
  command.add_option("--free_running", options->free_running,
                     "Steps of one task never to cache, or _all");
  set_up_with(command, options, invocation.python);
}

void add_suite(CLI::App& app, Invocation& invocation) {
  auto options = std::make_shared<calls::SetUpSuite>();
  auto& command = *app.add_subcommand("suite", "Set a suite of tasks up in a work directory");
  command.footer("Example: watchbill suite ocean.py -c ocean -t nightly -w work");
  command.add_option("-c,--component", options->component, "The suite's component")->required();
  command.add_option("-t,--task_suite", options->suite, "The suite's name, or its file")
      ->required();
  set_up_with(command, options, invocation.python);
}

void add_job(CLI::App& app, Invocation& invocation) {
  auto options = std::make_shared<calls::WriteJobScript>();
  auto& command = *app.add_subcommand(
      "job", "In a Polaris work directory: write a job script that runs steps side by side");
  command.add_option("suite", options->suite, "Which suite, if the directory holds several");
  command.add_option("-w,--work_dir", options->directory,
                     "The suite's, task's or step's directory (default: this one)");
  command
      .add_option("--nodes", options->nodes, "How many to ask for (default: what the steps need)")
      ->check(CLI::Range(1, most_of_a_resource));
  command.callback([options, &invocation] {
    const auto job = call_in_child(invocation.python, *options);
    print_warnings(job);
    fmt::print("Wrote a job script for {}. Submit it with: {}\n", count_of(*job.nodes, "node"),
               shell_words({*job.submit, *job.file}));
  });
}

void add_cache(CLI::App& app, Invocation& invocation) {
  auto options = std::make_shared<calls::UpdateCache>();
  auto& command = *app.add_subcommand("cache", "Copy finished steps' outputs to the cache");
  command.footer(
      "The cache is under [paths] database_root. The map of its files is updated in the current "
      "directory; move it to the component's directory to use it.");
  command.add_option("-i,--orig_steps", options->steps, "The steps' directories")->required();
  command.add_option("-d,--date_string", options->date, "YYMMDD, for file names (default: today)");
  command.add_flag("-r,--dry_run", options->dry_run, "Only say what would be copied");
  command.callback([options, &invocation] {
    const auto done = call_in_child(invocation.python, *options);
    for (const auto& [output, copy] : done.copies) fmt::print("{}\n  ==> {}\n", output, copy);
    for (const auto& map : done.maps) {
      fmt::print("{} {}\n", options->dry_run ? "Would update" : "Updated", map);
    }
  });
}

}  // namespace

void add_source_argument(CLI::App& command, Nullable<std::string>& source) {
  command.add_option("source", source,
                     "A Python file or package with components (default: those installed)");
}

void add_setup_commands(CLI::App& app, Invocation& invocation) {
  add_setup(app, invocation);
  add_suite(app, invocation);
  add_job(app, invocation);
  add_cache(app, invocation);
}

}  // namespace watchbill
