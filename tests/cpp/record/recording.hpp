// A real Recorder on real files, fed events by hand, for a suite whose tasks are given in a line.
#pragma once

#include <gtest/gtest.h>

#include "record/reading.hpp"
#include "record/recorder.hpp"

namespace watchbill {

class Recording : public testing::Test {
 protected:
  Recording() {
    std::string pattern = std::filesystem::temp_directory_path() / "record-XXXXXX";
    plan.suite = "suite";
    plan.work_dir = plan.record_dir = std::filesystem::canonical(mkdtemp(pattern.data()));
  }
  ~Recording() override {
    if (recorder) printed();
    std::filesystem::remove_all(plan.work_dir);
  }

  // A step named by two tasks is shared.
  void add_task(const std::string& path, const std::vector<std::string>& steps) {
    Task task{.path = path, .log = plan.work_dir / "logs" / (path + ".log")};
    for (const auto& name : steps) {
      const auto [known, fresh] = ids.try_emplace(name, StepId(plan.steps.size()));
      if (fresh) plan.steps.push_back({.path = name, .name = name, .log = task.log});
      task.steps.push_back(known->second);
    }
    plan.tasks.push_back(task);
    graph.before.resize(plan.steps.size());
  }

  void begin(Voice voice = Voice::parallel, bool quiet = false) {
    if (recorder) printed();
    testing::internal::CaptureStdout();
    const events::ListedNode node{.name = "n", .cores = 4, .memory_mib = 8192};
    recorder.emplace(plan, graph,
                     RecorderOptions{voice, quiet, monotonic_now(), {.nodes = {node}}});
  }

  // Ends the recorder as a kill would, if it has not been finished.
  std::string printed() {
    recorder.reset();
    return testing::internal::GetCapturedStdout();
  }

  void start(const std::string& step) {
    const events::BookedShare share{.node = "n", .cores = {0}, .memory = 2048};
    recorder->record(
        events::StepStarted{.step = step, .nodes = {"n"}, .cores = 1, .shares = {share}});
  }

  void run(const std::string& step, const Json& verdict = {{"execution", "pass"}},
           Seconds duration = 1) {
    start(step);
    const bool failed = json_text(verdict).find(R"("fail")") != std::string::npos;
    recorder->record(events::StepFinished{.step = step,
                                          .status = failed ? "failed" : "succeeded",
                                          .duration = duration,
                                          .verdict = verdict.get<Verdict>()});
  }

  [[nodiscard]] std::string file(const std::string& name) const {
    return read_file(plan.work_dir / name).value_or("(absent)");
  }
  [[nodiscard]] Json results() const { return Json::parse(file("suite_results.json")); }
  [[nodiscard]] Path stream() const { return stream_path(plan.record_dir, plan.suite); }
  [[nodiscard]] RunState read(Spans spans = Spans::skip) const {
    return read_run(stream(), spans).run;
  }

  Plan plan;
  Graph graph;
  std::map<std::string, StepId> ids;
  std::optional<Recorder> recorder;
};

}  // namespace watchbill
