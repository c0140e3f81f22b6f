// `watchbill status`: a run at a glance, for people and for programs.
#pragma once

#include "base/files.hpp"

namespace watchbill {

struct StatusOptions {
  Path directory = ".";
  std::string suite;
  bool json = false;
  bool watch = false;  // keep showing it until the run ends
};

// Throws Refusal.
void show_status(const StatusOptions& options);

}  // namespace watchbill
