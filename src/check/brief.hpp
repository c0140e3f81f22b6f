// What the check tells the processes of its run, and what it asks of Python in its own process.
#pragma once

#include <map>

#include "check/notebook.hpp"
#include "check/rules.hpp"

namespace watchbill::check {

struct StepBrief {
  Territory territory;
  std::string notebooks;  // a directory
  std::string decoy;
  bool watched = false;
  Nullable<MiB> memory_mib;
  FIELDS(StepBrief, territory, notebooks, decoy, watched, memory_mib)
};

// Each fork server reads it from brief.json.
struct Brief {
  Surroundings surroundings;
  std::map<std::string, StepBrief> steps;
  StepBrief loaders;
  std::vector<std::string> modules;
  Nullable<std::string> warm;  // the plan's own entry point of that name
  bool traced = false;
  FIELDS(Brief, surroundings, steps, loaders, modules, warm, traced)
};

struct FindSurroundings {
  static constexpr auto entry = "watchbill.check.origin:find_surroundings";
  using Result = Surroundings;
  View view;
  FIELDS(FindSurroundings, view)
};

struct Locate {
  static constexpr auto entry = "watchbill.check.origin:locate";
  using Result = std::vector<Nullable<SourceLine>>;
  std::vector<std::string> stacks, modules;
  FIELDS(Locate, stacks, modules)
};

}  // namespace watchbill::check
