// The command that checks steps against the rules.
#include <fmt/format.h>

#include <memory>

#include "base/command.hpp"
#include "base/refusal.hpp"
#include "base/work_lock.hpp"
#include "check/check.hpp"
#include "check/wording.hpp"
#include "cli/commands.hpp"
#include "cli/loading.hpp"
#include "run/run.hpp"

namespace watchbill {
namespace check {
namespace {

namespace fs = std::filesystem;

struct Arguments {
  std::optional<std::string> target;
  std::optional<std::string> directory;
  std::optional<std::string> config_file;
  std::optional<std::string> component;
  std::optional<std::string> task_suite;
  bool json = false;
  bool keep = false;
  CheckOptions options;
  Pretence pretence;
};

class Scratch {
 public:
  Scratch(const Path& path, bool keep) : path_(fs::canonical(path)), keep_(keep) {}
  Scratch(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    if (!keep_) fs::remove_all(path_, ignored);
    if (keep_) fmt::print(stderr, "The check's outputs and logs are in {}\n", path_.string());
  }
  [[nodiscard]] const Path& path() const { return path_; }

 private:
  Path path_;
  bool keep_;
};

Plan declared_plan(const Interpreter& python, const Path& directory,
                   const std::optional<std::string>& suite) {
  return load_plan(python, {.directory = directory, .suite = suite, .declared_edges_only = true});
}

CheckReport check_plan(const Interpreter& python, const Plan& plan, const Arguments& arguments) {
  const auto runner = [&](const Plan& trial) {
    if (!arguments.json) {
      fmt::print(stderr, "Running {} under the check\n", count_of(std::ssize(trial.steps), "step"));
    }
    return run_plan(python, trial, arguments.pretence, {});
  };
  return check_steps(python, plan, runner, arguments.options);
}

CheckReport check_source(const Interpreter& python, Arguments arguments) {
  // In a job, other nodes must see it too.
  const bool in_job = environment_value("SLURM_JOB_ID") || environment_value("PBS_JOBID");
  const Path parent = arguments.directory.value_or(in_job ? "." : fs::temp_directory_path());
  fs::create_directories(parent);
  std::string name = parent / "watchbill-check-XXXXXX";
  checked(mkdtemp(name.data()) != nullptr ? 0 : -1, "making a directory in " + parent.string());
  const Scratch scratch(name, arguments.keep);

  const Path work_dir = scratch.path() / "work";
  const calls::SetUpRequest request{.work_dir = work_dir, .config_file = arguments.config_file};
  if (arguments.task_suite) {
    call_in_child(python, calls::SetUpSuite{arguments.target, *arguments.component,
                                            *arguments.task_suite, request});
  } else {
    call_in_child(python, calls::SetUpTasks{.source = arguments.target, .request = request});
  }
  arguments.options.scratch = scratch.path();
  arguments.options.throwaway = true;
  return check_plan(python, declared_plan(python, work_dir, std::nullopt), arguments);
}

CheckReport check_work_dir(const Interpreter& python, const Path& directory,
                           const std::optional<std::string>& suite, Arguments arguments) {
  if (arguments.config_file) {
    throw Refusal(directory.string() + " is set up already, so -f would have no effect",
                  "edit its config files, or check the Python file with -f");
  }
  const bool at_base =
      !fs::exists(directory / "task.pickle") && !fs::exists(directory / "step.pickle");
  Plan plan = declared_plan(python, directory, at_base ? suite : std::nullopt);
  if (!at_base) {  // what the rest of the suite writes matters too
    if (arguments.options.steps.empty()) {
      for (const Step& step : plan.steps) arguments.options.steps.push_back(step.path);
    }
    plan = declared_plan(python, plan.work_dir, suite);
  }
  if (arguments.options.throwaway) {
    arguments.options.scratch = plan.work_dir.parent_path();
    return check_plan(python, plan, arguments);
  }

  const WorkLock lock(plan.work_dir);
  const Path inside = plan.work_dir / ".watchbill-check";  // hard links need the same file system
  fs::remove_all(inside);
  fs::create_directory(inside);
  const Scratch scratch(inside, arguments.keep);
  arguments.options.scratch = scratch.path();
  CheckReport report = check_plan(python, plan, arguments);
  store_report(plan.work_dir, report);
  return report;
}

CheckReport check_target(const Interpreter& python, const Arguments& arguments) {
  const Path directory = arguments.directory.value_or(".");
  const auto& target = arguments.target;
  if (arguments.task_suite) return check_source(python, arguments);
  if (!target) return check_work_dir(python, directory, std::nullopt, arguments);
  if (fs::is_directory(*target) && !fs::exists(Path(*target) / "__init__.py")) {
    return check_work_dir(python, *target, std::nullopt, arguments);
  }
  const bool is_suite = !fs::exists(*target) && (fs::exists(directory / (*target + ".pickle")) ||
                                                 fs::exists(directory / "task.pickle") ||
                                                 fs::exists(directory / "step.pickle"));
  return is_suite ? check_work_dir(python, directory, target, arguments)
                  : check_source(python, arguments);
}

}  // namespace
}  // namespace check

void add_check_command(CLI::App& app, Invocation& invocation) {
  auto arguments = std::make_shared<check::Arguments>();
  auto& command = *app.add_subcommand(
      "check", "Run steps under a tracer, and say which rules for running side by side they break");
  command.add_option("target", arguments->target,
                     "A Python file or package, a work directory, or a suite that is set up in one "
                     "(default: this directory)");
  command.add_option("-w,--work_dir", arguments->directory,
                     "Where the suite is set up; with a file, where to put the scratch directory");
  command.add_option("-f,--config_file", arguments->config_file, "Config options of your own");
  auto* component = command.add_option("-c,--component", arguments->component,
                                       "With -t: the component whose suite to set up and check");
  component->needs(
      command.add_option("-t,--task_suite", arguments->task_suite, "That suite")->needs(component));
  command.add_option("--steps", arguments->options.steps, "Check only these, by name or path");
  command.add_flag("--json", arguments->json, "Print JSON");
  command.add_flag("--keep", arguments->keep, "Keep the scratch directory, with the steps' logs");
  // For check_task_parallel_safe, which has set the directory up only to have it checked.
  command.add_flag("--throwaway", arguments->options.throwaway)->group("");
  add_pretence_options(command, arguments->pretence);
  command.footer("Example: watchbill check analysis.py");
  command.callback([&invocation, arguments] {
    try {
      const auto report = check::check_target(invocation.python, *arguments);
      fmt::print("{}", arguments->json ? json_text(report, 2) + '\n' : check::report_text(report));
      invocation.status = report.passed ? 0 : 1;
    } catch (const check::Interrupted& interrupted) {
      fmt::print(stderr, "The check was interrupted\n");
      invocation.status = interrupted.status;
    }
  });
}

}  // namespace watchbill
