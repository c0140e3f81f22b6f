// What one step may touch, and what is to be noted about one use of one path.
#pragma once

#include <string>
#include <vector>

#include "check/syscalls.hpp"
#include "check/view.hpp"

namespace watchbill::check {

// Directories and files, all absolute and resolved.
using Paths = std::vector<std::string>;

// What is the same for every step of a check.
struct Surroundings {
  View view;
  Paths libraries;  // installed software, which no step writes
  Paths tolerated;  // libraries' caches, and the run's own logs
  FIELDS(Surroundings, view, libraries, tolerated)
};

struct Territory {
  std::string directory;
  Paths nested;  // other steps' directories inside it
  Paths inputs;
  Paths outputs;
  FIELDS(Territory, directory, nested, inputs, outputs)
};

enum class Presence { missing, file, directory };

struct Access {
  Use use = Use::look;
  Resolved target;
  Presence before = Presence::missing;
  bool relative = false;       // to the working directory
  bool in_subprocess = false;  // which may be given a directory, and may move about
  bool in_user_code = false;
};

// A kind is the name of a rule, or something that can be judged only when all steps have run:
// "read" and "wrote", or "probe" for a missing file in the working directory, where libraries look
// for their settings.
struct Sighting {
  std::string kind;
  std::string action;  // "creates", "reads"
  bool operator==(const Sighting&) const = default;
};

bool is_write(Use use);

class Rules {
 public:
  Rules(const Surroundings& surroundings, const Territory& territory);

  // Writes count only if the call then succeeds.
  [[nodiscard]] std::vector<Sighting> judge(const Access& access) const;

  // Whether reading this path, as the step spelled it, is of no interest whatever it leads to.
  [[nodiscard]] bool is_library(const std::string& spelled) const;

  [[nodiscard]] bool owns(const std::string& path) const;

 private:
  [[nodiscard]] bool tolerates(const Access& access) const;

  Surroundings surroundings_;
  std::string directory_;
  Paths nested_;
  std::set<std::string> inputs_;
  std::set<std::string> outputs_;
};

}  // namespace watchbill::check
