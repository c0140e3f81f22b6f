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
  for (const auto& each : part(plan.python, "imports")) modules_.push_back(each["module"]);
  if (!throwaway) view_.make_copy(completion_markers(plan, to_run));
  Json document = brief(to_run);
  document["traced"] = traced;
  write_atomically(scratch / "brief.json", json_text(document));
}

Path Trial::notebooks(std::size_t step) const {
  return Path(view_.scratch) / "notebooks" / std::to_string(step);
}

Json Trial::brief(const std::vector<bool>& to_run) const {
  Json surroundings = python_.call("watchbill.check.origin:installed_places", Json::object());
  surroundings["view"] = view_;
  surroundings["tolerated"].push_back((plan_.work_dir / "case_outputs").string());
  std::set<std::string> directories;
  for (const Step& step : plan_.steps) directories.insert(directory_of(plan_, step));

  Json steps = Json::object();
  for (std::size_t i = 0; i < plan_.steps.size(); ++i) {
    if (!to_run[i]) continue;
    const Step& step = plan_.steps[i];
    const std::string home = directory_of(plan_, step);
    const Paths nested(directories.upper_bound(home + '/'), directories.lower_bound(home + '0'));
    const Path decoy = Path(view_.decoy) / step.path;
    fs::create_directories(decoy);
    const auto& memory = step.request.memory;
    steps[step.path] = {{"territory", Territory{home, nested, step.inputs, step.outputs}},
                        {"notebooks", notebooks(i).string()},
                        {"decoy", decoy.string()},
                        {"watched", !step.request.alone},
                        {"memory_mib", memory ? Json(memory->target) : Json()}};
  }
  // A loader belongs to no step. It is traced only so that it finds the copy.
  const Path unread = notebooks(plan_.steps.size());
  fs::create_directories(unread);
  return {{"surroundings", surroundings},
          {"steps", steps},
          {"loaders", {{"territory", Territory{}}, {"notebooks", unread.string()}}},
          {"modules", modules_},
          {"warm", part(plan_.python, "warm")}};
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
  trial.python.erase(
      "observe");  // its results are thrown away, and the tracer would see the observer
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

  const auto locate = [&](const Json& stacks) {
    return python_.call("watchbill.check.origin:locate",
                        {{"stacks", stacks}, {"modules", modules_}});
  };
  for (std::size_t i = 0; i < steps.size(); ++i) {
    if (steps[i]) seen_[i] = read_notebooks(notebooks(i), locate);
  }
  read_record();
}

void Trial::read_record() {
  std::map<std::string, std::size_t> steps;
  for (std::size_t i = 0; i < plan_.steps.size(); ++i) steps[plan_.steps[i].path] = i;
  read_last_run(stream_path(view_.scratch, suite_name), Spans::skip, [&](const Json& event) {
    const auto found = steps.find(field<std::string>(event, "step"));
    if (found == steps.end()) return;
    const std::size_t step = found->second;
    const auto kind = field<std::string>(event, "event");
    const auto error = field<std::string>(part(event, "verdict"), "error");
    if (kind == "step_blocked") {
      failures_[step] = "it did not run: " + field<std::string>(event, "reason");
    } else if (kind == "step_finished") {
      const bool ended = part(part(event, "verdict"), "execution") == "pass";
      failures_[step] = ended ? "" : "it failed before its end: " + error;
    }
    if (part(event, "cause") == "memory" && kind != "piece_failed") {
      const auto detail = field<std::string>(event, "detail", error);
      seen_[step].push_back({{"kind", "memory"},
                             {"subject", "memory"},
                             {"detail", detail.substr(detail.starts_with("it ") ? 3 : 0)}});
    }
  });
}

}  // namespace watchbill::check
