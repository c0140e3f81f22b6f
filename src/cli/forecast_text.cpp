#include "cli/forecast_text.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "record/text.hpp"

namespace watchbill {
namespace {

std::string times(const Json& ratio) {
  return ratio.is_null() ? "-" : fmt::format("{:.1f}x", ratio.get<double>());
}

std::string overview(const Json& forecast) {
  const auto work = forecast["work_core_seconds"].get<Seconds>();
  const auto suite = harmless(forecast["suite"].get<std::string>());
  auto text = fmt::format("{}{}, {:.1f} core-{} of work, {} one after another\n",
                          suite.empty() ? "" : suite + ": ", count_of(forecast["steps"], "step"),
                          work < 3600 ? work : work / 3600, work < 3600 ? "seconds" : "hours",
                          format_duration(forecast["serial_seconds"]));
  if (const std::int64_t unknown = forecast["steps_without_duration"]; unknown > 0) {
    text += fmt::format("Guessed: {} with no estimate and no earlier run, taken to last {}\n",
                        count_of(unknown, "step"),
                        forecast["steps"] == unknown ? "1 s" : "the median of the rest");
  }
  return text + fmt::format("Peak width: {} at once, {}\n",
                            count_of(forecast["peak_steps"], "step"),
                            count_of(forecast["peak_cores"], "core"));
}

// A long path is shown by its longest steps, in their order.
std::string critical_path(const Json& forecast) {
  constexpr std::size_t most_shown = 10;
  const Json& path = forecast["critical_path"];
  std::vector<const Json*> shown;
  for (const Json& step : path) shown.push_back(&step);
  std::ranges::stable_sort(shown, std::greater<>(),
                           [](const Json* step) { return (*step)["seconds"].get<Seconds>(); });
  if (shown.size() > most_shown) shown.erase(shown.begin() + most_shown, shown.end());
  std::ranges::sort(shown);

  auto text = fmt::format("Critical path: {} in {}, so the ceiling on speed-up is {}\n",
                          format_duration(forecast["critical_path_seconds"]),
                          count_of(std::ssize(path), "step"), times(forecast["speed_up_ceiling"]));
  for (const Json* step : shown) {
    text += fmt::format("{:>10}  {}\n", format_duration((*step)["seconds"]),
                        harmless((*step)["path"].get<std::string>()));
  }
  if (shown.size() < path.size()) {
    text += fmt::format("{:10}  and {}\n", "",
                        count_of(std::ssize(path) - std::ssize(shown), "shorter step"));
  }
  return text;
}

std::string predictions(const Json& forecast) {
  const Json& memory = forecast["memory_per_node_mib"];
  const Json& gpus = forecast["gpus_per_node"];
  auto text =
      fmt::format("On nodes of {}{}{}:\n", count_of(forecast["cores_per_node"], "core"),
                  gpus.is_null() ? "" : ", " + count_of(gpus, "GPU"),
                  memory.is_null() ? " (memory not counted)" : " and " + format_size(memory));
  text += "  nodes    cores  wall time  speed-up   use\n";
  for (const Json& row : forecast["predictions"]) {
    text += fmt::format("{:>7}{:>9}", row["nodes"].get<int>(), row["cores"].get<std::int64_t>());
    if (row["wall_seconds"].is_null()) {
      text += fmt::format("  {}\n", harmless(row["refusal"].get<std::string>()));
    } else {
      text += fmt::format("{:>11}{:>10}{:>6}\n", format_duration(row["wall_seconds"]),
                          times(row["speed_up"]), row["use"].is_null() ? "-" : percent(row["use"]));
    }
  }
  return text;
}

}  // namespace

std::string forecast_text(const Json& forecast) {
  if (forecast["steps"] == 0) return "No step is left to run.";
  return fmt::format("{}{}\n{}\nAsk for {}: the fewest within 10% of the shortest time above.",
                     overview(forecast), critical_path(forecast), predictions(forecast),
                     count_of(forecast["recommended_nodes"], "node"));
}

}  // namespace watchbill
