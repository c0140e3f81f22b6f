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

events::RunStarted describe_run(const Plan& plan, const Graph& graph,
                                const RecorderOptions& options) {
  const auto inside = plan.work_dir.string() + '/';
  const auto shortened = [&](const std::string& log) -> std::optional<std::string> {
    if (log.empty()) return std::nullopt;
    return log.starts_with(inside) ? log.substr(inside.size()) : log;
  };
  events::RunStarted run = options.allocation;
  run.version = stream_version;
  run.suite = plan.suite;
  run.mode = options.voice == Voice::serial ? "serial" : "parallel";
  run.work_dir = plan.work_dir;
  run.record_dir = plan.record_dir;
  run.provenance = plan.provenance;
  run.origin = unix_now() - (monotonic_now() - options.origin);
  run.start_time = iso_time(*run.origin);
  run.owner = this_process();
  for (std::size_t position = 0; position < plan.steps.size(); ++position) {
    const Step& step = plan.steps[position];
    const auto cores = std::int64_t{step.request.tasks.target} * step.request.cores_per_task.target;
    run.steps.push_back({step.path, step.name, shortened(step.log), cores});
    auto& before = run.steps.back().before;
    if (!graph.before[position].empty()) before.emplace();
    for (const auto& edge : graph.before[position]) before->push_back(index(edge.step));
  }
  for (const auto& task : plan.tasks) {
    run.tasks.push_back({task.path, shortened(task.log)});
    for (const StepId step : task.steps) run.tasks.back().steps.push_back(index(step));
  }
  return run;
}

}  // namespace

class Recorder::State {
 public:
  State(const Plan& plan, const Graph& graph, const RecorderOptions& options)
      : origin_(options.origin),
        stream_(stream_path(plan.record_dir, plan.suite)),
        narrator_((options.voice == Voice::serial ? serial_narrator : parallel_narrator)(
            run_, terminal_, options.quiet)) {
    const events::Any opening = describe_run(plan, graph, options);
    store(opening);
    for (const auto& task : run_.tasks) attempt([&] { withdraw_verdict(run_, task); });
    attempt([&] { write_results(run_); });
    attempt([&] { narrator_->tell(opening); });
  }

  void record(const events::Any& event) {
    if (const auto* waiting = std::get_if<events::Waiting>(&event)) {
      reasons_ = waiting->reasons;
      return store_reasons();
    }
    const auto tasks = run_.settled_tasks.size();
    const auto steps = run_.settled();
    if (store(event)) attempt([&] { narrator_->tell(event); });
    results_stale_ = results_stale_ || run_.settled() != steps;
    // Skipped steps come in one burst, and the next tick writes them all.
    if (events::is<events::StepSkipped>(event)) return;
    if (run_.settled_tasks.size() != tasks) refresh_results();
  }

  void tick() {
    run_.now = monotonic_now() - origin_;
    store_reasons();
    refresh_results();
    narrator_->tick();
  }

  bool finish(std::optional<int> signal) {
    const events::RunFinished closing{monotonic_now() - origin_, run_.count(Stage::fail), signal};
    store(closing);
    attempt([&] { write_results(run_); });
    attempt([&] { write_output_for_pr(run_); });
    attempt([&] { narrator_->tell(closing); });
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
      // A verdict's norms are free in form. An event that we cannot put into words is still stored.
    }
  }

  bool store(const events::Any& event) {
    const Seconds seconds = monotonic_now() - origin_;
    attempt([&] { stream_.append(seconds, event); });
    return run_.apply(seconds, event);
  }

  // Only the reasons that have changed are stored.
  void store_reasons() {
    if (reasons_stored_ > reasons_allowance + reasons_per_second * run_.now) return;
    auto changed = std::exchange(reasons_, {});
    std::erase_if(changed, [&](const auto& entry) {
      const auto* step = run_.find_step(entry.first);
      return step == nullptr || step->start || entry.second == step->waiting;
    });
    reasons_stored_ += static_cast<double>(changed.size());
    if (!changed.empty()) store(events::Waiting{std::move(changed)});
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
  std::map<std::string, std::string> reasons_;  // the latest, if they are not yet stored
  double reasons_stored_ = 0;
};

Recorder::Recorder(const Plan& plan, const Graph& graph, const RecorderOptions& options)
    : state_(std::make_unique<State>(plan, graph, options)) {}

Recorder::~Recorder() = default;

void Recorder::record(const events::Any& event) { state_->record(event); }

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
  const auto stream = stream_path(plan.record_dir, plan.suite);
  read_backwards(stream, events::StepFinished::kind, [&](const events::Any& event) {
    const auto& end = std::get<events::StepFinished>(event);
    if (end.status != "succeeded" || !end.duration) return true;
    if (const auto step = unknown.extract(end.step)) {
      const auto target = static_cast<double>(plan.steps[step.mapped()].request.target_cores());
      durations[step.mapped()] =
          std::max(0.0, end.core_seconds ? *end.core_seconds / target : *end.duration);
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
  const auto stream = stream_path(plan.record_dir, plan.suite);
  read_backwards(stream, events::LeaseClosed::kind, [&](const events::Any& event) {
    const auto& [path, cost] = std::get<events::LeaseClosed>(event);
    const auto step = unknown.extract(path);
    // With no pieces, it may have used its workers through pool.dask().
    if (step && cost.pieces > 0) {
      Range<int>& workers = *step.mapped();
      const auto useful = std::min(cost.pieces, static_cast<std::uint64_t>(workers.target));
      workers.target = std::max(workers.minimum, static_cast<int>(useful));
    }
    return !unknown.empty();
  });
}

}  // namespace watchbill
