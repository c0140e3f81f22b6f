#include "check/violations.hpp"

#include <algorithm>
#include <map>
#include <span>
#include <sstream>

#include "check/view.hpp"
#include "check/wording.hpp"
#include "plan/document.hpp"

namespace watchbill::check {
namespace {

// Who writes each path, or would have.
class Writers {
 public:
  Writers(const Plan& plan, const std::vector<Entries>& seen) : seen_(seen) {
    for (std::size_t step = 0; step < plan.steps.size(); ++step) {
      directories_[directory_of(plan, plan.steps[step])] = step;
      for (const auto& output : plan.steps[step].outputs) outputs_[output] = step;
      for (const auto& entry : seen[step]) {
        if (entry.kind == "wrote" || entry.kind == "stray_write") {
          written_[entry.subject].insert(step);
        }
      }
    }
  }

  [[nodiscard]] std::set<std::size_t> of(const NotebookEntry& read) const {
    const std::string& path = read.subject;
    if (const auto maker = nearest(outputs_, path)) return {*maker};
    if (const auto found = written_.find(path); found != written_.end()) return found->second;
    const auto owner = nearest(directories_, path);
    if (!owner) return {};
    if (read.action == "lists") return {*owner};
    // If the owner did not run here, any file in its directory but set-up's own may be its work.
    const bool from_set_up = path.ends_with("/step.pickle") || path.ends_with(".cfg");
    if (seen_[*owner].empty() && !from_set_up) return {*owner};
    return {};
  }

  [[nodiscard]] bool is_in_a_step(const std::string& path) const {
    return nearest(directories_, path).has_value();
  }

 private:
  using Owners = std::map<std::string, std::size_t>;

  static std::optional<std::size_t> nearest(const Owners& owners, Path path) {
    for (; path.has_relative_path(); path = path.parent_path()) {
      if (const auto found = owners.find(path); found != owners.end()) return found->second;
    }
    return std::nullopt;
  }

  const std::vector<Entries>& seen_;
  Owners directories_;
  Owners outputs_;
  std::map<std::string, std::set<std::size_t>> written_;
};

// Every step that this one waits for, however indirectly, by index.
std::vector<bool> ancestors_of(const Graph& graph, StepId last) {
  std::vector<bool> reached(graph.before.size());
  for (std::vector pending{last}; !pending.empty();) {
    const StepId step = pending.back();
    pending.pop_back();
    for (const auto& edge : graph.before[index(step)]) {
      if (!reached[index(edge.step)]) pending.push_back(edge.step);
      reached[index(edge.step)] = true;
    }
  }
  return reached;
}

// Libraries look in the working directory for dot files and settings; a step's own look counts.
bool is_deliberate(const NotebookEntry& probe) {
  const std::string name = Path(probe.subject).filename();
  return probe.at && probe.at->direct && !name.starts_with('.') && !name.starts_with('<');
}

// Files that the step made beside an output, and then renamed to it.
std::set<std::string> drafts_in(const Entries& entries) {
  std::set<std::string> created;
  for (const auto& entry : entries) {
    if (entry.action == "creates") created.insert(entry.subject);
  }
  std::set<std::string> drafts;
  for (const auto& entry : entries) {
    if (entry.kind == "draft" && created.contains(entry.subject)) {
      drafts.insert(entry.subject);
    }
  }
  return drafts;
}

// Pieces share a worker's settings, whoever defined their step.
bool is_waived(const Plan& plan, const NotebookEntry& entry) {
  const auto waived = plan.python.find(key(&PythonEntry::waived_rules));
  return waived != plan.python.end() &&
         std::count(waived->begin(), waived->end(), entry.kind) > 0 &&
         !(entry.piece && entry.kind == "global_state");
}

// Whether the file concerns only steps that one task keeps in order.
bool is_kept_in_order(const Plan& plan, const Writers& writers, std::size_t self,
                      const NotebookEntry& entry) {
  if (!plan.python.value(key(&PythonEntry::ordered_tasks), false)) return false;
  const auto others = writers.of(entry);
  return std::ranges::any_of(plan.tasks, [&](const Task& task) {
    const auto holds = [&](std::size_t step) {
      return std::ranges::count(task.steps, static_cast<StepId>(step)) > 0;
    };
    if (!holds(self) || !std::ranges::all_of(others, holds)) return false;
    return entry.kind == "undeclared_read" ||
           (entry.kind == "stray_write" && !writers.is_in_a_step(entry.subject) &&
            is_within(entry.subject, (plan.work_dir / task.path).string()));
  });
}

std::int64_t size_of(const NotebookEntry& entry) {
  return entry.busy.value_or(0) + entry.peak.value_or(0);
}

std::vector<Violation> judge_step(const Plan& plan, const Graph& graph, const Writers& writers,
                                  std::size_t self, const Entries& entries) {
  const auto drafts = drafts_in(entries);
  std::vector<bool> ancestors;
  Entries kept;
  std::map<std::pair<std::string, std::string>, std::size_t> places;
  for (NotebookEntry entry : entries) {
    const std::string kind = entry.kind;
    if (kind == "probe" && is_deliberate(entry)) entry.kind = "working_directory";
    if (kind == "stray_write" && drafts.contains(entry.subject)) continue;
    if (kind == "read") {
      for (const auto writer : writers.of(entry)) {
        if (ancestors.empty()) ancestors = ancestors_of(graph, static_cast<StepId>(self));
        if (writer == self || ancestors[writer]) continue;
        // A step that changes the file later, having waited for this one, cannot surprise it.
        if (entry.missing != true && ancestors_of(graph, static_cast<StepId>(writer))[self])
          continue;
        entry.kind = "undeclared_read";
        entry.writer = writer;
      }
    }
    if (!is_rule(entry.kind) || is_waived(plan, entry)) continue;
    const auto [place, is_new] = places.try_emplace({entry.kind, entry.subject}, kept.size());
    if (is_new) {
      kept.push_back(std::move(entry));
    } else if (NotebookEntry& first = kept[place->second];
               size_of(entry) > size_of(first) || (!first.at && entry.at)) {
      first = std::move(entry);
    }
  }
  std::vector<Violation> violations;
  violations.reserve(kept.size());
  for (const auto& entry : kept) {
    violations.push_back(describe_violation(plan, plan.steps[self], entry));
    if (is_kept_in_order(plan, writers, self, entry)) violations.back().kept_in_order = true;
  }
  return violations;
}

}  // namespace

Entries read_notebooks(const Path& directory, const Interpreter& python,
                       const std::vector<std::string>& modules) {
  std::error_code none;
  std::set<Path> files;
  for (const auto& file : std::filesystem::directory_iterator(directory, none)) {
    if (file.path().extension() == ".jsonl") files.insert(file.path());
  }
  Entries entries;
  for (const auto& file : files) {
    const std::size_t first = entries.size();
    std::map<int, std::size_t> positions;
    Locate locate{.modules = modules};
    std::istringstream lines(read_file(file).value_or(""));
    for (std::string line; std::getline(lines, line);) {
      const Json object = Json::parse(line, nullptr, false);
      if (object.is_discarded()) continue;  // cut short by a kill
      auto entry = object.get<NotebookEntry>();
      if (entry.kind == "stack") {
        positions[*entry.stack] = locate.stacks.size();
        locate.stacks.push_back(std::move(*entry.text));
      } else {
        entries.push_back(std::move(entry));
      }
    }
    if (locate.stacks.empty()) continue;
    const auto places = python.ask(locate);
    for (auto& entry : std::span(entries).subspan(first)) {
      for (const auto number : {entry.origin, entry.stack}) {  // the second is the nearer
        const auto found = positions.find(number.value_or(0));
        if (found != positions.end() && places[found->second]) entry.at = *places[found->second];
      }
      if (entry.at && !entry.stack) entry.at->direct = false;
    }
  }
  return entries;
}

std::string directory_of(const Plan& plan, const Step& step) { return plan.work_dir / step.path; }

Violations find_violations(const Plan& plan, const Graph& graph, const std::vector<Entries>& seen) {
  const Writers writers(plan, seen);
  Violations violations;
  violations.reserve(seen.size());
  for (std::size_t step = 0; step < seen.size(); ++step) {
    violations.push_back(judge_step(plan, graph, writers, step, seen[step]));
  }
  return violations;
}

}  // namespace watchbill::check
