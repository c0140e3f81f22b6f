// `watchbill plan`: predicts a run, and starts nothing.
#include <fmt/format.h>

#include <cstring>
#include <memory>

#include "base/refusal.hpp"
#include "cli/commands.hpp"
#include "cli/forecast_text.hpp"
#include "cli/loading.hpp"
#include "cluster/hardware.hpp"
#include "plan/trace.hpp"
#include "record/recorder.hpp"
#include "schedule/forecast.hpp"

namespace watchbill {
namespace {

struct PlanOptions {
  std::string source = ".";
  std::optional<std::string> suite;
  std::optional<int> cores_per_node;
  std::optional<std::string> memory_per_node;
  std::string order = "critical-path";
  ForecastOptions forecast;
  bool remaining = false;
  bool json = false;
};

Plan load_trace(const Path& file) {
  std::error_code unsized;
  if (std::filesystem::file_size(file, unsized) > largest_trace_bytes && !unsized) {
    throw Refusal(fmt::format("{} is larger than the limit for a trace, {}", file.string(),
                              format_size(largest_trace_bytes / bytes_per_mib)),
                  "remove its lists of files and commands, which are not read");
  }
  if (file.extension() == ".py") {
    throw Refusal(fmt::format("{} is a suite's source, not a work directory", file.string()),
                  "set it up with `watchbill setup`, and give that work directory");
  }
  const auto text = read_file(file);
  if (!text) {
    throw Refusal(fmt::format("cannot read {}: {}", file.string(), std::strerror(errno)),
                  "give a work directory that has been set up, or a WfFormat trace");
  }
  return read_trace(*text, file.string());
}

Plan load_suite(const PlanOptions& options, const Interpreter& python) {
  Plan plan = load_plan(python, {.directory = options.source, .suite = options.suite});
  for (Step& step : plan.steps) {
    if (!options.remaining && !step.cached()) step.finished = nullptr;
  }
  return plan;
}

void predict(PlanOptions options, const Interpreter& python) {
  ForecastOptions& nodes = options.forecast;
  if (options.memory_per_node) nodes.memory_per_node = parse_size(*options.memory_per_node);
  if (nodes.memory_per_node &&
      (*nodes.memory_per_node < 1 || *nodes.memory_per_node > most_memory)) {
    throw Refusal(fmt::format("no node has {} of memory", format_size(*nodes.memory_per_node)),
                  "give --memory-per-node a size such as 256GiB");
  }
  nodes.cores_per_node = options.cores_per_node
                             ? *options.cores_per_node
                             : static_cast<int>(probe_hardware(Json::object()).cores.size());
  if (options.order == "first-come") nodes.ordering = Policy::Ordering::first_come;

  const bool is_suite = std::filesystem::is_directory(options.source);
  Plan plan = is_suite ? load_suite(options, python) : load_trace(options.source);
  // Inputs may well be fetched between now and the run.
  const Graph graph = build_graph(plan, [](const std::string&) { return true; });
  std::vector<std::optional<Seconds>> durations;
  if (is_suite) {
    narrow_leases_to_their_pieces(plan);
    durations = expected_durations(plan);
  } else {
    for (const Step& step : plan.steps) durations.push_back(step.estimate);
  }
  const Json result = forecast(std::move(plan), graph, durations, nodes);
  fmt::print("{}\n", options.json ? json_text(result, 2) : forecast_text(result));
}

}  // namespace

void add_plan_command(CLI::App& app, Invocation& invocation) {
  const auto options = std::make_shared<PlanOptions>();
  auto* command = app.add_subcommand(
      "plan", "Predict a run on 1, 2, 4... nodes, and say how many are worth asking for");
  command
      ->add_option("source,-w,--work_dir,--work-dir", options->source,
                   "A work directory that has been set up (default: this one), or a WfFormat trace")
      ->type_name("PATH");
  command->add_option("--suite", options->suite, "Which suite, if the directory holds several");
  command
      ->add_option("--nodes", options->forecast.most_nodes,
                   "The most nodes to try (default: until more gain nothing)")
      ->check(CLI::Range(1, most_forecast_nodes));
  command
      ->add_option("--cores-per-node", options->cores_per_node,
                   "Cores of each node (default: this machine's)")
      ->check(CLI::Range(1, most_forecast_cores_per_node));
  command
      ->add_option("--memory-per-node", options->memory_per_node,
                   "Memory of each node, such as 256GiB (default: not counted)")
      ->type_name("SIZE");
  command
      ->add_option("--gpus-per-node", options->forecast.gpus_per_node,
                   "GPUs of each node (default: not counted)")
      ->check(CLI::Range(0, most_forecast_cores_per_node));
  command->add_option("--order", options->order, "Real runs use critical-path")
      ->check(CLI::IsMember({"critical-path", "first-come"}));
  command->add_flag("--remaining", options->remaining, "Leave out the steps that are finished");
  command->add_flag("--json", options->json, "Print JSON");
  command->callback([options, &invocation] { predict(*options, invocation.python); });
}

}  // namespace watchbill
