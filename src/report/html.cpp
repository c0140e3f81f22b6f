// The report is a fixed page (page/) and the run as JSON, which the page's script draws. Users'
// text reaches the page only inside that JSON.
#include <fmt/format.h>
#include <openssl/evp.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "record/passages.hpp"
#include "record/reading.hpp"
#include "record/text.hpp"
#include "report/findings.hpp"
#include "report/formats.hpp"
#include "report/timeline.hpp"

namespace watchbill {
namespace {

constexpr std::string_view page =
#include "report_page.inc"
    ;
constexpr std::string_view data_marker = "RUN_AS_JSON";

// These keep the page quick to copy and to open, however large the run.
constexpr std::size_t most_bytes = 19'000'000;
constexpr std::size_t most_spans = 150'000;
constexpr std::size_t most_usage = 20'000;
constexpr std::size_t most_failure_bytes = 2'000'000;
constexpr std::size_t longest_name = 60;
constexpr std::size_t longest_error = 500;

// Times travel as whole numbers of these, which are short to write.
constexpr double ticks_per_second = 1e5;
std::int64_t ticks(Seconds time) { return std::llround(time * ticks_per_second); }

std::string harmless_lines(std::string_view text) {
  std::string shown;
  for (const auto line : lines_of(text)) shown.append(harmless(line)).append("\n");
  return shown;
}

Json lease_data(const LeaseRecord& lease) {
  PoolCost cost;
  cost.add(lease);
  Json data = cost;
  data.update({{"engine", lease.engine},
               {"most_workers", lease.most_workers},
               {"target", lease.target},
               {"failed", lease.failed},
               {"durations", lease.durations},
               {"advice", lease.advice}});
  return data;
}

Json step_data(const RunState& run, const StepRecord& step) {
  Json data;
  data["path"] = harmless(step.path);
  data["status"] = stage_name(step.stage);
  const auto note = step.stage == Stage::pending ? why_waiting(run, step)
                    : !step.error.empty()        ? step.error
                    : !step.rerun_reason.empty() ? "ran again: " + step.rerun_reason
                                                 : step.skipped;
  if (!note.empty()) data["note"] = clipped(harmless(note), longest_error);
  if (!step.start) return data;
  data["start"] = ticks(*step.start);
  data["took"] = ticks(time_taken(run, step));
  data["nodes"] = some_of(step.nodes);
  data["cores"] = step.cores;
  if (step.gpus > 0) data["gpus"] = step.gpus;
  if (step.declared) data["declared"] = *step.declared;
  if (const auto advice = memory_advice(step)) {
    data["peak"] = *step.peak;
    data["declare"] = advice->declare;
    if (!advice->flag.empty()) data["flag"] = advice->flag;
  }
  if (step.lease) data["lease"] = lease_data(*step.lease);
  return data;
}

// [first, count, first, count, ...]
Json core_ranges(std::vector<int> cores) {
  std::ranges::sort(cores);
  std::vector<int> ranges;
  for (const int core : cores) {
    if (ranges.empty() || ranges[ranges.size() - 2] + ranges.back() != core) {
      ranges.insert(ranges.end(), {core, 0});
    }
    ++ranges.back();
  }
  return ranges;
}

// A booking is [step, node, cores, start, end, worker, loss, spans], and its spans are a flat list
// of: time since the last one's start, length, pieces, position among the names.
void add_bookings(Json& data, const RunState& run) {
  const auto spans = spans_by_booking(run, most_spans);
  std::unordered_map<std::string, std::int64_t> positions;
  auto& names = data["names"] = Json::array();
  auto& bookings = data["bookings"] = Json::array();
  for (std::size_t position = 0; position < run.bookings.size(); ++position) {
    const auto& booking = run.bookings[position];
    std::vector<std::int64_t> flat;
    std::int64_t last = 0;
    for (const auto& span : spans[position]) {
      const auto [name, fresh] = positions.try_emplace(span.name, names.size());
      if (fresh) names.push_back(clipped(harmless(span.name), longest_name));
      const auto start = ticks(span.start);
      flat.insert(flat.end(), {start - std::exchange(last, start), ticks(span.end) - start,
                               span.count, name->second});
    }
    bookings.push_back(Json::array({booking.step, booking.node, core_ranges(booking.cores),
                                    ticks(booking.start), ticks(booking.end.value_or(run.now)),
                                    or_null(booking.worker), harmless(booking.loss), flat}));
  }
}

Json failures_data(const RunState& run) {
  Json failures = Json::array();
  std::size_t bytes = 0;
  for (std::size_t position = 0; position < run.steps.size(); ++position) {
    const auto& step = run.steps[position];
    if (step.stage != Stage::fail || bytes > most_failure_bytes) continue;
    failures.push_back({{"step", position},
                        {"details", harmless_lines(failure_details(run, step))},
                        {"pieces", step.lease ? Json(step.lease->failures) : Json::array()},
                        {"rerun", harmless(rerun_command(run, step))}});
    bytes += json_text(failures.back()).size();
  }
  return failures;
}

// Null if it is not a kind that browsers show, cannot be read, or does not fit.
Json data_url(const Path& path, std::size_t& room) {
  static const std::map<std::string, const char*> types{{".png", "png"},   {".jpg", "jpeg"},
                                                        {".jpeg", "jpeg"}, {".gif", "gif"},
                                                        {".webp", "webp"}, {".svg", "svg+xml"}};
  auto extension = path.extension().string();
  for (auto& letter : extension) letter = static_cast<char>(std::tolower(letter & 0x7f));
  const auto type = types.find(extension);
  std::error_code problem;
  const auto size = std::filesystem::file_size(path, problem);
  if (type == types.end() || problem || size / 3 * 4 > room) return nullptr;
  const auto bytes = read_file(path);
  if (!bytes) return nullptr;
  std::string encoded(bytes->size() / 3 * 4 + 5, '\0');
  encoded.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(encoded.data()),
                                 reinterpret_cast<const unsigned char*>(bytes->data()),
                                 static_cast<int>(bytes->size())));
  auto url = fmt::format("data:image/{};base64,{}", type->second, encoded);
  room -= std::min(room, url.size());
  return url;
}

Json pictures_data(const RunState& run, std::size_t room) {
  constexpr std::size_t most_shown = 2000;
  Json shown = Json::array();
  std::vector<std::string> left_out;
  for (std::size_t position = 0; position < run.steps.size(); ++position) {
    for (const auto& picture : run.steps[position].verdict.pictures) {
      const auto path = run.locate(picture);
      const auto url = shown.size() < most_shown ? data_url(path, room) : Json();
      if (url.is_null()) {
        left_out.push_back(harmless(path.lexically_proximate(run.work_dir).string()));
      } else {
        shown.push_back(
            {{"step", position}, {"name", harmless(path.filename().string())}, {"url", url}});
      }
    }
  }
  return {{"shown", std::move(shown)}, {"left_out", some_of(left_out)}};
}

Json run_data(const RunState& run) {
  const auto path = critical_path(run);
  Json data{{"version", WATCHBILL_VERSION},
            {"ticks_per_second", ticks_per_second},
            {"suite", harmless(run.suite)},
            {"state", state_name(run)},
            {"start_time", run.about.start_time},
            {"allocation", describe_allocation(run)},
            {"began", ticks(run.began)},
            {"elapsed", ticks(run.now)},
            {"core_use", run.core_use()},
            {"critical", path.steps},
            {"pool", pool_cost(run)},
            {"failures", failures_data(run)}};
  for (const auto* list : {"findings", "nodes", "steps", "usage"}) data[list] = Json::array();
  for (const auto& [tone, section, text] : findings(run, path)) {
    data["findings"].push_back({{"tone", tone}, {"section", section}, {"text", harmless(text)}});
  }
  for (const auto& node : run.nodes) {
    data["nodes"].push_back({{"name", harmless(node.name)},
                             {"cores", node.cores},
                             {"memory", node.memory},
                             {"lost", !node.lost.empty()}});
  }
  for (const auto& step : run.steps) data["steps"].push_back(step_data(run, step));
  for (const auto& usage : thinned_usage(run, most_usage)) {
    data["usage"].push_back(Json::array({ticks(usage.at), usage.cores, usage.booked, usage.used}));
  }
  add_bookings(data, run);
  return data;
}

// With no '<' in it, nothing in the JSON can end its script element.
std::string script_text(const Json& data) {
  std::string text;
  for (const char letter : json_text(data)) letter == '<' ? text += "\\u003c" : text += letter;
  return text;
}

}  // namespace

std::string html_report(const RunState& run) {
  const auto data = script_text(run_data(run));
  const auto room = most_bytes - std::min(most_bytes, page.size() + data.size());
  const auto marker = page.find(data_marker);
  return fmt::format(R"({}{{"run":{},"pictures":{}}}{})", page.substr(0, marker), data,
                     script_text(pictures_data(run, room)),
                     page.substr(marker + data_marker.size()));
}

}  // namespace watchbill
