#include "record/recorder.hpp"

#include <fmt/format.h>

#include <ctime>

#include "base/work_lock.hpp"
#include "record/narrator.hpp"
#include "record/results.hpp"
#include "record/task_logs.hpp"

namespace watchbill {
namespace {

// The results are rewritten whole, so doing that after every task is quadratic. A suite for which
// it comes to more entries than this spends only a small share of the run's time on them.
constexpr std::size_t most_results_entries = 10'000;
constexpr double results_share = 0.02;

// Likewise, thousands of queued steps whose reasons keep changing must not flood the stream.
constexpr double reasons_allowance = 2000;
constexpr double reasons_per_second = 20;

std::string iso_time(Seconds unix_time) {
  const auto whole = static_cast<std::time_t>(unix_time);
  std::tm local{};
  localtime_r(&whole, &local);
  std::string text(32, '\0');
  text.resize(std::strftime(text.data(), text.size(), "%FT%T%z", &local));
  return text.insert(text.size() - 2, ":");
}

Json describe_run(const Plan& plan, const Graph& graph, const RecorderOptions& options) {
  const auto inside = plan.work_dir.string() + '/';
  const auto add_log = [&](Json& entry, const std::string& log) {
    if (!log.empty()) entry["log"] = log.starts_with(inside) ? log.substr(inside.size()) : log;
  };
  const Seconds origin = unix_now() - (monotonic_now() - options.origin);
  Json fields = options.allocation.is_object() ? options.allocation : Json::object();
  fields.update({{"version", stream_version},
                 {"suite", plan.suite},
                 {"mode", options.voice == Voice::serial ? "serial" : "parallel"},
                 {"work_dir", plan.work_dir.string()},
                 {"record_dir", plan.record_dir.string()},
                 {"provenance", plan.provenance},
                 {"origin", origin},
                 {"start_time", iso_time(origin)},
                 {"owner", this_process()}});
  auto& steps = fields["steps"] = Json::array();
  for (std::size_t position = 0; position < plan.steps.size(); ++position) {
    auto& entry = steps.emplace_back();
    entry["path"] = plan.steps[position].path;
    entry["name"] = plan.steps[position].name;
    add_log(entry, plan.steps[position].log);
    const auto& request = plan.steps[position].request;
    entry["target_cores"] = std::int64_t{request.tasks.target} * request.cores_per_task.target;
    for (const auto& edge : graph.before[position]) entry["before"].push_back(index(edge.step));
  }
  auto& tasks = fields["tasks"] = Json::array();
  for (const auto& task : plan.tasks) {
    auto& entry = tasks.emplace_back();
    entry["path"] = task.path;
    entry["steps"] = task.steps;
    add_log(entry, task.log);
  }
  return fields;
}

}  // namespace

class Recorder::State {
 public:
  State(const Plan& plan, const Graph& graph, const RecorderOptions& options)
      : origin_(options.origin),
        stream_(stream_path(plan.record_dir, plan.suite)),
        narrator_((options.voice == Voice::serial ? serial_narrator : parallel_narrator)(
            run_, terminal_, options.quiet)) {
    const auto fields = describe_run(plan, graph, options);
    store("run_started", fields);
    for (const auto& task : run_.tasks) attempt([&] { withdraw_verdict(run_, task); });
    attempt([&] { write_results(run_); });
    attempt([&] { narrator_->tell("run_started", fields); });
  }

  void record(std::string_view kind, Json fields) {
    if (kind == "waiting") {
      reasons_ = std::move(fields["reasons"]);
      return store_reasons();
    }
    if (!fields.is_object()) fields = Json::object();
    const auto tasks = run_.settled_tasks.size();
    const auto steps = run_.settled();
    if (store(kind, fields)) attempt([&] { narrator_->tell(kind, fields); });
    results_stale_ = results_stale_ || run_.settled() != steps;
    // Skipped steps come in one burst, and the next tick writes them all.
    if (run_.settled_tasks.size() != tasks && kind != "step_skipped") refresh_results();
  }

  void tick() {
    run_.now = monotonic_now() - origin_;
    store_reasons();
    refresh_results();
    narrator_->tick();
  }

  bool finish(std::optional<int> signal) {
    const Json fields{{"elapsed", monotonic_now() - origin_},
                      {"failures", run_.count(Stage::fail)},
                      {"signal", or_null(signal)}};
    store("run_finished", fields);
    attempt([&] { write_results(run_); });
    attempt([&] { write_output_for_pr(run_); });
    attempt([&] { narrator_->tell("run_finished", fields); });
    return run_.passed();
  }

  std::string trouble;

 private:
  template <typename Action>
  void attempt(const Action& action) {
    try {
      action();
    } catch (const std::system_error& error) {
      if (trouble.empty()) trouble = error.what();
    } catch (const Json::exception&) {  // NOLINT(bugprone-empty-catch)
      // Any process may send an event. One that we cannot put into words is still in the stream.
    }
  }

  bool store(std::string_view kind, const Json& fields) {
    const Seconds seconds = monotonic_now() - origin_;
    attempt([&] { stream_.append(kind, seconds, fields); });
    return run_.apply(kind, seconds, fields);
  }

  // Only the reasons that have changed are stored.
  void store_reasons() {
    if (!reasons_.is_object()) return;
    if (reasons_stored_ > reasons_allowance + reasons_per_second * run_.now) return;
    Json fields;
    auto& changed = fields["reasons"];
    for (const auto& [path, reason] : reasons_.items()) {
      const auto* step = run_.find_step(path);
      if (step != nullptr && !step->start && reason != step->waiting) changed[path] = reason;
    }
    reasons_ = nullptr;
    reasons_stored_ += static_cast<double>(changed.size());
    if (!changed.empty()) store("waiting", fields);
  }

  void refresh_results() {
    const auto tasks = run_.tasks.size();
    const bool large = (tasks + 1) * (tasks + run_.steps.size()) > most_results_entries;
    if (!results_stale_ || (large && results_cost_ > results_share * run_.now)) return;
    const Seconds start = monotonic_now();
    attempt([&] { write_results(run_); });
    results_cost_ += monotonic_now() - start;
    results_stale_ = false;
  }

  Seconds origin_;
  EventWriter stream_;
  RunState run_;
  Terminal terminal_;
  std::unique_ptr<Narrator> narrator_;
  bool results_stale_ = false;
  Seconds results_cost_ = 0;
  Json reasons_;  // the latest, if they are not yet stored
  double reasons_stored_ = 0;
};

Recorder::Recorder(const Plan& plan, const Graph& graph, const RecorderOptions& options)
    : state_(std::make_unique<State>(plan, graph, options)) {}

Recorder::~Recorder() = default;

void Recorder::record(std::string_view event, Json fields) {
  state_->record(event, std::move(fields));
}

void Recorder::tick() { state_->tick(); }

bool Recorder::finish(std::optional<int> signal) { return state_->finish(signal); }

const std::string& Recorder::trouble() const { return state_->trouble; }

std::vector<std::optional<Seconds>> expected_durations(const Plan& plan) {
  std::vector<std::optional<Seconds>> durations;
  std::unordered_map<std::string, std::size_t> unknown;
  for (const auto& step : plan.steps) {
    if (!step.estimate) unknown[step.path] = durations.size();
    durations.push_back(step.estimate);
  }
  read_backwards(stream_path(plan.record_dir, plan.suite), "step_finished", [&](const Json& event) {
    const auto& path = part(event, "step");
    const auto& duration = part(event, "duration");
    if (part(event, "status") == "succeeded" && path.is_string() && duration.is_number()) {
      if (const auto step = unknown.extract(path.get<std::string>())) {
        const auto& held = part(event, "core_seconds");
        const auto target = static_cast<double>(plan.steps[step.mapped()].request.target_cores());
        durations[step.mapped()] = std::max(
            0.0, held.is_number() ? held.get<Seconds>() / target : duration.get<Seconds>());
      }
    }
    return !unknown.empty();
  });
  return durations;
}

void narrow_leases_to_their_pieces(Plan& plan) {
  std::unordered_map<std::string, Range<int>*> unknown;
  for (auto& step : plan.steps) {
    if (step.request.pool && !step.estimate) unknown[step.path] = &step.request.pool->workers;
  }
  read_backwards(stream_path(plan.record_dir, plan.suite), "lease_closed", [&](const Json& event) {
    const auto& path = part(event, "step");
    const auto& pieces = part(part(event, "cost"), "pieces");
    const auto step = unknown.extract(path.is_string() ? path.get<std::string>() : "");
    // With no pieces, it may have used its workers through pool.dask().
    if (step && pieces.is_number_unsigned() && pieces != 0) {
      Range<int>& workers = *step.mapped();
      workers.target =
          static_cast<int>(std::clamp<std::uint64_t>(pieces, workers.minimum, workers.target));
    }
    return !unknown.empty();
  });
}

}  // namespace watchbill
