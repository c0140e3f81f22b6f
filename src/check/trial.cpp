#include "check/trial.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <map>

#include "base/descriptor.hpp"
#include "base/refusal.hpp"
#include "record/stream.hpp"

namespace watchbill::check {
namespace {

namespace fs = std::filesystem;

constexpr const char* suite_name = "check";

// The run's own account of passes and failures would be mistaken for the check's.
class Silence {
 public:
  explicit Silence(const Path& file) {
    std::fflush(stdout);
    const Descriptor log(checked(
        open(file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666), "opening a log"));
    dup2(log.get(), STDOUT_FILENO);
  }
  ~Silence() {
    std::fflush(stdout);
    dup2(terminal_.get(), STDOUT_FILENO);
  }

 private:
  Descriptor terminal_{fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)};
};

// Those of the steps that are to run again, which a runner might otherwise skip.
std::set<std::string> completion_markers(const Plan& plan, const std::vector<bool>& to_run) {
  std::set<std::string> paths;
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    if (!to_run[i]) continue;
    const Step& step = plan.steps[i];
    const std::string directory = directory_of(plan, step);
    if (!is_within(fs::weakly_canonical(directory).string(), plan.work_dir.string())) {
      throw Refusal(fmt::format("the directory of step '{}' is a link out of {}, so a check would "
                                "overwrite its files",
                                step.path, plan.work_dir.string()),
                    "check the Python file, or a work directory that is set up afresh");
    }
    paths.insert(directory + "/polaris_step_complete.log");
  }
  return paths;
}

}  // namespace

Trial::Trial(const Interpreter& python, const Plan& plan, const Graph& graph, const Path& scratch,
             bool throwaway, bool traced, const std::vector<bool>& to_run)
    : python_(python),
      plan_(plan),
      graph_(graph),
      view_{.work_dir = plan.work_dir,
            .copy = throwaway ? plan.work_dir : scratch / "work",
            .decoy = scratch / "elsewhere",
            .scratch = scratch},
      seen_(plan.steps.size()),
      failures_(plan.steps.size()) {
  for (const auto& each : plan.python.value("imports", Json())) modules_.push_back(each["module"]);
  if (!throwaway) view_.make_copy(completion_markers(plan, to_run));
  write_atomically(scratch / "brief.json", json_text(brief(to_run, traced)));
}

Path Trial::notebooks(std::size_t step) const {
  return Path(view_.scratch) / "notebooks" / std::to_string(step);
}

Brief Trial::brief(const std::vector<bool>& to_run, bool traced) const {
  Brief brief{.surroundings = python_.ask(FindSurroundings{view_}),
              .modules = modules_,
              .warm = optional_field<std::string>(plan_.python, "warm"),
              .traced = traced};
  brief.surroundings.tolerated.push_back(plan_.work_dir / "case_outputs");
  std::set<std::string> directories;
  for (const Step& step : plan_.steps) directories.insert(directory_of(plan_, step));

  for (std::size_t i = 0; i < plan_.steps.size(); ++i) {
    if (!to_run[i]) continue;
    const Step& step = plan_.steps[i];
    const std::string home = directory_of(plan_, step);
    const Paths nested(directories.upper_bound(home + '/'), directories.lower_bound(home + '0'));
    const Path decoy = Path(view_.decoy) / step.path;
    fs::create_directories(decoy);
    const auto& memory = step.request.memory;
    brief.steps[step.path] = {.territory = {home, nested, step.inputs, step.outputs},
                              .notebooks = notebooks(i),
                              .decoy = decoy,
                              .watched = !step.request.alone,
                              .memory_mib = memory ? std::optional(memory->target) : std::nullopt};
  }
  // A loader belongs to no step. It is traced only so that it finds the copy.
  brief.loaders.notebooks = notebooks(plan_.steps.size());
  fs::create_directories(brief.loaders.notebooks);
  return brief;
}

Plan Trial::plan_for(const std::vector<bool>& steps, bool in_order) const {
  Plan trial{.suite = suite_name,
             .work_dir = view_.copy,
             .record_dir = view_.scratch,
             .provenance = plan_.provenance,
             .python = plan_.python,
             .settings = plan_.settings,
             .shared = plan_.shared};
  trial.python["warm"] = "watchbill.check.watcher:warm";
  // The results are thrown away, and the tracer would see what the observer does.
  trial.python.erase("observe");
  for (const StepId id : graph_.order) {
    if (!steps[index(id)]) continue;
    Step step = plan_.step(id);
    // The edges are known, and the files are not where the run would look for them.
    step.inputs = step.outputs = step.needs = step.follows = step.after = {};
    for (const Edge edge : graph_.before[index(id)]) {
      if (!steps[index(edge.step)]) continue;
      (edge.blocks ? step.needs : step.follows).push_back(plan_.step(edge.step).path);
    }
    if (in_order && !trial.steps.empty() &&
        std::ranges::count(step.needs, trial.steps.back().path) == 0) {
      step.follows.push_back(trial.steps.back().path);
    }
    step.finished = nullptr;
    step.log = notebooks(index(id)) / "step.log";
    trial.tasks.push_back({.path = step.path, .steps = {static_cast<StepId>(trial.steps.size())}});
    trial.steps.push_back(std::move(step));
  }
  return trial;
}

void Trial::run(const Runner& runner, const std::vector<bool>& steps, bool in_order) {
  for (std::size_t i = 0; i < steps.size(); ++i) {
    if (!steps[i]) continue;
    fs::create_directories(notebooks(i));
    failures_[i] = "it did not run";
  }
  const int status = [&] {
    const Silence silence(Path(view_.scratch) / "run.log");
    return runner(plan_for(steps, in_order));
  }();
  if (status > 128) throw Interrupted{status};

  for (std::size_t i = 0; i < steps.size(); ++i) {
    if (steps[i]) seen_[i] = read_notebooks(notebooks(i), python_, modules_);
  }
  read_record();
}

void Trial::read_record() {
  std::map<std::string, std::size_t> steps;
  for (std::size_t i = 0; i < plan_.steps.size(); ++i) steps[plan_.steps[i].path] = i;
  const auto take = [&](Seconds, const events::Any& event) {
    const auto* path = events::step_of(event);
    if (path == nullptr || !steps.contains(*path)) return;
    const std::size_t step = steps[*path];
    const auto ran_out_of_memory = [&](const std::string& how) {
      seen_[step].push_back({.kind = "memory",
                             .subject = "memory",
                             .text = how.substr(how.starts_with("it ") ? 3 : 0)});
    };
    if (const auto* blocked = std::get_if<events::StepBlocked>(&event)) {
      failures_[step] = "it did not run: " + blocked->reason;
    } else if (const auto* end = std::get_if<events::StepFinished>(&event)) {
      const auto error = end->verdict.error.value_or("");
      failures_[step] =
          end->verdict.execution == "pass" ? "" : "it failed before its end: " + error;
      if (end->cause == "memory") ran_out_of_memory(error);
    } else if (const auto* lost = std::get_if<events::WorkerLost>(&event)) {
      if (lost->cause == "memory") ran_out_of_memory(lost->detail);
    }
  };
  read_last_run(stream_path(view_.scratch, suite_name), Spans::skip, take);
}

}  // namespace watchbill::check
