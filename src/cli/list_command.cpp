// `watchbill list`: the tasks, machines or suites that there are to set up.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <memory>

#include "cli/commands.hpp"

namespace watchbill {
namespace {

struct Listing {
  calls::ListTasks tasks;
  bool machines = false;
  bool suites = false;
  bool verbose = false;
  bool json = false;
};

void print_row(const calls::TaskRow& task, bool verbose) {
  fmt::print("{:4}: {}\n", task.number, task.path);
  if (!verbose) return;
  for (const auto& step : task.steps) fmt::print("        - {}: {}\n", step.name, step.path);
}

void print_row(const calls::MachineRow& machine, bool verbose) {
  fmt::print("  {}\n", machine.name);
  if (verbose) fmt::print("    {}\n", fmt::join(machine.files, "\n    "));
}

void print_row(const calls::SuiteRow& suite, bool verbose) {
  fmt::print("  -c {} -t {}\n", suite.component, suite.name);
  if (!verbose) return;
  if (suite.error) fmt::print("      error: {}\n", *suite.error);
  for (const auto& task : suite.tasks) fmt::print("      {}\n", task);
}

void list(const Listing& listing, const Interpreter& python) {
  const auto show = [&](const char* heading, const auto& call) {
    const auto rows = call_in_child(python, call);
    if (listing.json) return fmt::print("{}\n", json_text(rows, 2));
    fmt::print("{}:\n", heading);
    for (const auto& row : rows) print_row(row, listing.verbose);
  };
  if (listing.machines) return show("Machines", calls::ListMachines{listing.tasks.source});
  if (listing.suites) return show("Suites", calls::ListSuites{listing.tasks.source});
  show("Tasks", listing.tasks);
}

}  // namespace

void add_list_command(CLI::App& app, Invocation& invocation) {
  auto listing = std::make_shared<Listing>();
  auto& command = *app.add_subcommand("list", "List tasks, machines or suites");
  add_source_argument(command, listing->tasks.source);
  command.add_option("-t,--task_expr", listing->tasks.expression,
                     "Only tasks whose path starts with this regular expression");
  command.add_option("-n,--number", listing->tasks.number, "Only the task with this number");
  auto* machines = command.add_flag("--machines", listing->machines, "List machines instead");
  command.add_flag("--suites", listing->suites, "List suites instead")->excludes(machines);
  command.add_flag("-v,--verbose", listing->verbose, "Add each one's steps, files or tasks");
  command.add_flag("--json", listing->json, "Print JSON");
  command.callback([listing, &invocation] { list(*listing, invocation.python); });
}

}  // namespace watchbill
