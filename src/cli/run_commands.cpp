// The commands that run steps: run, parallel and serial.
#include <memory>

#include "base/work_lock.hpp"
#include "cli/commands.hpp"
#include "cli/loading.hpp"
#include "run/run.hpp"

namespace watchbill {
namespace {

struct RunArguments {
  calls::LoadPlan choice{.mode = "parallel"};
  std::vector<std::string> rerun;
  calls::SetUpTasks set_up;  // only for `run`
  Pretence pretence;
  RunOptions options;
};

int run_steps(const Interpreter& python, const RunArguments& arguments,
              std::optional<WorkLock> lock) {
  auto choice = arguments.choice;
  choice.locked = lock.has_value();
  const Plan plan = load_plan(python, choice, arguments.rerun);
  if (!lock) lock.emplace(plan.work_dir);
  return run_plan(python, plan, arguments.pretence, arguments.options);
}

void add_common_options(CLI::App& command, RunArguments& arguments) {
  command.add_flag("-q,--quiet", arguments.options.quiet, "Print only failures and the summary");
  command
      .add_option("--rerun", arguments.rerun,
                  "Run these steps again, and what depends on them: globs on a path or a name")
      ->type_name("PATTERN");
  add_pretence_options(command, arguments.pretence);
}

void add_run(CLI::App& app, Invocation& invocation) {
  auto arguments = std::make_shared<RunArguments>();
  auto& command = *app.add_subcommand(
      "run", "Set up every task in a Python file and run them all; run it again to resume");
  command
      .add_option("file", arguments->set_up.source,
                  "The file or package that defines the components")
      ->required();
  command
      .add_option("-w,--work_dir", arguments->choice.directory,
                  "Where outputs, logs and results go")
      ->required();
  command.add_option("-f,--config_file", arguments->set_up.request.config_file,
                     "Config options of your own");
  command.add_option("-b,--baseline_dir", arguments->set_up.request.baseline_dir,
                     "An earlier work directory to compare outputs with");
  add_common_options(command, *arguments);
  command.footer("Example: watchbill run analysis.py -w work");
  command.callback([&invocation, arguments] {
    WorkLock lock(arguments->choice.directory);
    invocation.python.call("watchbill.commands.planning:import_ahead", Json::object());
    auto& request = arguments->set_up.request;
    request.work_dir = std::filesystem::absolute(arguments->choice.directory);
    call_in_child(invocation.python, arguments->set_up);
    arguments->choice.suite = request.suite;
    invocation.status = run_steps(invocation.python, *arguments, std::move(lock));
  });
}

void add_runner(CLI::App& app, Invocation& invocation, bool serial) {
  auto arguments = std::make_shared<RunArguments>();
  arguments->options.serial = serial;
  if (serial) arguments->choice.mode = "serial";
  auto& command =
      serial
          ? *app.add_subcommand("serial",
                                "Run a suite, task or step that is set up, one step at a time")
          : *app.add_subcommand(
                "parallel", "Run a suite, task or step that is set up, over the whole allocation");
  command.add_option("suite", arguments->choice.suite,
                     "Which suite, if the directory holds several");
  command.add_option("-w,--work_dir", arguments->choice.directory,
                     "The suite's, task's or step's directory (default: this one)");
  command.add_option("--steps", arguments->choice.steps,
                     "In a task's directory: run only these steps");
  command.add_option("--skip_steps", arguments->choice.skip_steps,
                     "In a task's directory: leave these out");
  if (!serial) {
    command.add_flag("--declared-edges-only", arguments->choice.declared_edges_only,
                     "In a Polaris work directory: do not keep each task's step order");
  }
  add_common_options(command, *arguments);
  command.callback([&invocation, arguments] {
    invocation.python.call("watchbill.commands.planning:import_ahead", Json::object());
    invocation.status = run_steps(invocation.python, *arguments, std::nullopt);
  });
}

}  // namespace

void add_pretence_options(CLI::App& command, Pretence& pretence) {
  auto& pretend =
      *command.add_option_group("Pretend allocation", "Real residents, all on this machine");
  pretend.add_option("--local-nodes", pretence.nodes, "How many nodes: node0, node1 and so on");
  pretend.add_option("--cores-per-node", pretence.cores_per_node, "Cores on each");
  pretend
      .add_option_function<std::string>(
          "--memory-per-node",
          [&pretence](const std::string& size) { pretence.memory_per_node = parse_size(size); },
          "Memory on each, in MiB or as in 16GiB")
      ->type_name("SIZE");
  pretend.add_option("--gpus-per-node", pretence.gpus_per_node, "GPUs on each");
}

void add_run_commands(CLI::App& app, Invocation& invocation) {
  add_run(app, invocation);
  add_runner(app, invocation, false);
  add_runner(app, invocation, true);
}

}  // namespace watchbill
