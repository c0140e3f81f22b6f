// `watchbill list`: the tasks, machines or suites that there are to set up.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <memory>
#include <optional>

#include "cli/commands.hpp"

namespace watchbill {
namespace {

struct Listing {
  std::optional<std::string> source;
  std::optional<std::string> expression;
  std::optional<int> number;
  bool machines = false;
  bool suites = false;
  bool verbose = false;
  bool json = false;
};

void print_tasks(const Json& rows, bool verbose) {
  fmt::print("Tasks:\n");
  for (const auto& task : rows) {
    fmt::print("{:4}: {}\n", task["number"].get<int>(), task["path"].get<std::string>());
    if (!verbose) continue;
    for (const auto& step : task["steps"]) {
      fmt::print("        - {}: {}\n", step["name"].get<std::string>(),
                 step["path"].get<std::string>());
    }
  }
}

void print_machines(const Json& rows, bool verbose) {
  fmt::print("Machines:\n");
  for (const auto& machine : rows) {
    fmt::print("  {}\n", machine["name"].get<std::string>());
    if (verbose)
      fmt::print("    {}\n", fmt::join(machine["files"].get<std::vector<std::string>>(), "\n    "));
  }
}

void print_suites(const Json& rows, bool verbose) {
  fmt::print("Suites:\n");
  for (const auto& suite : rows) {
    fmt::print("  -c {} -t {}\n", suite["component"].get<std::string>(),
               suite["name"].get<std::string>());
    if (!verbose) continue;
    if (suite.contains("error")) fmt::print("      error: {}\n", suite["error"].get<std::string>());
    for (const auto& task : suite["tasks"].get<std::vector<std::string>>())
      fmt::print("      {}\n", task);
  }
}

void list(const Listing& listing, const Interpreter& python) {
  Json keywords{{"source", or_null(listing.source)}};
  std::string kind = "tasks";
  auto* print = &print_tasks;
  if (listing.machines) {
    kind = "machines";
    print = &print_machines;
  } else if (listing.suites) {
    kind = "suites";
    print = &print_suites;
  } else {
    keywords["expression"] = or_null(listing.expression);
    keywords["number"] = or_null(listing.number);
  }
  const Json rows = call_in_child(python, "watchbill.commands.listing:list_" + kind, keywords);
  if (listing.json) {
    fmt::print("{}\n", json_text(rows, 2));
  } else {
    print(rows, listing.verbose);
  }
}

}  // namespace

void add_list_command(CLI::App& app, Invocation& invocation) {
  auto listing = std::make_shared<Listing>();
  auto& command = *app.add_subcommand("list", "List tasks, machines or suites");
  add_source_argument(command, listing->source);
  command.add_option("-t,--task_expr", listing->expression,
                     "Only tasks whose path starts with this regular expression");
  command.add_option("-n,--number", listing->number, "Only the task with this number");
  auto* machines = command.add_flag("--machines", listing->machines, "List machines instead");
  command.add_flag("--suites", listing->suites, "List suites instead")->excludes(machines);
  command.add_flag("-v,--verbose", listing->verbose, "Add each one's steps, files or tasks");
  command.add_flag("--json", listing->json, "Print JSON");
  command.callback([listing, &invocation] { list(*listing, invocation.python); });
}

}  // namespace watchbill
