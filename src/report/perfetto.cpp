#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "report/formats.hpp"
#include "report/timeline.hpp"

namespace watchbill {
namespace {

constexpr std::size_t most_traced_spans = 1'000'000;
constexpr std::size_t most_counts = 100'000;

std::int64_t microseconds(Seconds time) { return std::llround(time * 1e6); }

enum class Layer { step, worker, pieces };

struct Slice {
  std::size_t node = 0;
  int core = 0;
  Layer layer = Layer::step;
  std::int64_t start = 0;
  std::int64_t end = 0;
  std::string_view name;
  std::string arguments;  // JSON
};

std::vector<Slice> slices_of(const RunState& run, const std::vector<std::vector<Span>>& spans) {
  std::vector<Slice> slices;
  for (std::size_t position = 0; position < run.bookings.size(); ++position) {
    const auto& booking = run.bookings[position];
    const auto& step = run.steps[booking.step];
    const int core = booking.cores.empty() ? 0 : booking.cores.front();
    Json arguments{{"status", stage_name(step.stage)},
                   {"cores", booking.cores.size()},
                   {"memory_mib", booking.memory}};
    if (booking.worker) arguments["worker"] = *booking.worker;
    if (!booking.loss.empty()) arguments["lost"] = booking.loss;
    if (!step.error.empty()) arguments["error"] = step.error;
    slices.push_back({booking.node, core, booking.worker ? Layer::worker : Layer::step,
                      microseconds(booking.start), microseconds(booking.end.value_or(run.now)),
                      step.path, json_text(arguments)});
    for (const auto& span : spans[position]) {
      slices.push_back({booking.node, core, Layer::pieces, microseconds(span.start),
                        microseconds(std::max(span.start, span.end)),
                        span.name.empty() ? std::string_view("pieces") : span.name,
                        fmt::format(R"({{"pieces":{}}})", span.count)});
    }
  }
  std::ranges::stable_sort(slices, {}, [](const Slice& slice) {
    return std::tuple(slice.node, slice.core, slice.layer, slice.start);
  });
  return slices;
}

}  // namespace

std::string perfetto_trace(const RunState& run) {
  std::string events;
  const auto add = [&](const std::string& event) {
    events.append(events.empty() ? "\n" : ",\n").append(event);
  };
  const auto name = [&](const char* what, std::size_t process, std::size_t track,
                        const std::string& text) {
    add(json_text({{"ph", "M"},
                   {"name", what},
                   {"pid", process},
                   {"tid", track},
                   {"args", {{"name", text}}}}));
  };
  // Process 1 holds the counters and the nodes follow. Tracks are numbered after them.
  constexpr std::size_t first_node = 2;
  name("process_name", 1, 1, run.suite);
  for (std::size_t node = 0; node < run.nodes.size(); ++node) {
    name("process_name", first_node + node, first_node + node, run.nodes[node].name);
  }

  // Perfetto drops slices that overlap on a track, so each takes the first track that is free.
  constexpr std::array layers{"step", "worker", "pieces"};
  const auto spans = spans_by_booking(run, most_traced_spans);
  std::size_t next_track = first_node + run.nodes.size();
  std::map<std::tuple<std::size_t, int, Layer>, std::vector<std::pair<std::size_t, std::int64_t>>>
      busy_until;
  for (const auto& slice : slices_of(run, spans)) {
    const auto* layer = layers[static_cast<std::size_t>(slice.layer)];
    auto& tracks = busy_until[{slice.node, slice.core, slice.layer}];
    auto track = std::ranges::find_if(tracks, [&](auto& one) { return one.second <= slice.start; });
    if (track == tracks.end()) {
      track = tracks.emplace(tracks.end(), next_track++, 0);
      name("thread_name", first_node + slice.node, track->first,
           fmt::format("core {} {}", slice.core, layer));
    }
    track->second = slice.end;
    add(fmt::format(
        R"({{"ph":"X","cat":"{}","name":{},"pid":{},"tid":{},"ts":{},"dur":{},"args":{}}})", layer,
        json_text(slice.name), first_node + slice.node, track->first, slice.start,
        slice.end - slice.start, slice.arguments));
  }

  for (const auto& usage : thinned_usage(run, most_counts)) {
    add(fmt::format(R"({{"ph":"C","name":"cores","pid":1,"ts":{},"args":{{"booked":{}}}}})",
                    microseconds(usage.at), usage.cores));
    add(fmt::format(
        R"({{"ph":"C","name":"memory MiB","pid":1,"ts":{},"args":{{"booked":{},"used":{}}}}})",
        microseconds(usage.at), usage.booked, usage.used));
  }
  return fmt::format("{{\"traceEvents\":[{}\n],\"displayTimeUnit\":\"ms\"}}\n", events);
}

}  // namespace watchbill
