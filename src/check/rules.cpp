#include "check/rules.hpp"

#include <algorithm>

namespace watchbill::check {
namespace {

// Whether the path, or a directory above it, is in the set.
bool is_covered(std::string path, const std::set<std::string>& paths) {
  for (; !path.empty(); path.erase(std::min(path.rfind('/'), path.size() - 1))) {
    if (paths.contains(path)) return true;
  }
  return false;
}

const char* action_of(const Access& access) {
  switch (access.use) {
    case Use::look:
      return "looks for";
    case Use::read:
      return access.before == Presence::directory ? "lists" : "reads";
    case Use::remove:
      return "removes";
    case Use::move_away:
      return "renames";
    case Use::enter:
      return "changes directory to";
    default:
      if (access.before == Presence::directory) return "writes in";
      return access.before == Presence::missing ? "creates" : "changes";
  }
}

}  // namespace

bool is_write(Use use) { return use != Use::look && use != Use::read && use != Use::enter; }

Rules::Rules(const Surroundings& surroundings, const Territory& territory)
    : surroundings_(surroundings),
      directory_(territory.directory),
      nested_(territory.nested),
      inputs_(territory.inputs.begin(), territory.inputs.end()),
      outputs_(territory.outputs.begin(), territory.outputs.end()) {
  std::erase_if(surroundings_.libraries, [&](const auto& library) {
    return is_within(surroundings.view.work_dir, library) ||
           is_within(surroundings.view.scratch, library);
  });
}

bool Rules::is_library(const std::string& spelled) const {
  return is_within_any(spelled, surroundings_.libraries) &&
         spelled.find("/../") == std::string::npos;
}

bool Rules::owns(const std::string& path) const {
  return (is_within(path, directory_) && !is_within_any(path, nested_)) ||
         is_covered(path, outputs_);
}

bool Rules::tolerates(const Access& access) const {
  const std::string& path = access.target.path;
  if (is_within_any(path, surroundings_.tolerated)) return true;
  if (is_within(path, surroundings_.view.scratch + "/notebooks")) return true;
  if (is_within(path, "/proc") || is_within(path, "/sys")) return true;
  if (is_within(path, "/dev/shm")) {  // multiprocessing's semaphores and blocks have unique names
    if (path.starts_with("/dev/shm/sem.") || path.starts_with("/dev/shm/psm_")) return true;
  } else if (is_within(path, "/dev")) {
    return true;
  }
  if ((path + '/').find("/__pycache__/") != std::string::npos) return true;
  if ((path + '/').find("/cache/fontconfig/") != std::string::npos) return true;
  const auto leads_to = [&](const auto& allowed) { return is_within(allowed, path); };
  return access.use == Use::create && (std::ranges::any_of(surroundings_.tolerated, leads_to) ||
                                       std::ranges::any_of(outputs_, leads_to));
}

std::vector<Sighting> Rules::judge(const Access& access) const {
  const std::string& path = access.target.path;
  const char* action = action_of(access);
  const bool writes = is_write(access.use);
  std::vector<Sighting> seen;
  if (access.use == Use::enter) {
    if (access.in_user_code && !access.in_subprocess) seen.push_back({"working_directory", action});
    return seen;
  }
  // Shells and interpreters look at the directory that they start in, whatever they are to do.
  const bool passing_glance = access.before == Presence::directory && !writes &&
                              (access.use == Use::look || access.in_subprocess);
  const bool relies = access.target.through_decoy || (access.relative && !access.in_subprocess);
  if (access.in_user_code && relies && !passing_glance) {
    const bool found = writes || access.before != Presence::missing;
    seen.push_back({found ? "working_directory" : "probe", action});
  }
  if (owns(path)) {
    if (writes) seen.push_back({"wrote", ""});
  } else if (writes) {
    if (!tolerates(access)) seen.push_back({"stray_write", action});
  } else if (!is_covered(path, inputs_) &&
             !(access.use == Use::look && access.before == Presence::directory)) {
    seen.push_back({"read", action});
  }
  return seen;
}

}  // namespace watchbill::check
