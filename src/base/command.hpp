// Other programs: describing one, starting it, and saying how it ended.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "base/units.hpp"

namespace watchbill {

// A variable with no value is removed.
using EnvironmentEdits = std::map<std::string, std::optional<std::string>>;

void edit_environment(const EnvironmentEdits& edits);
std::optional<std::string> environment_value(const char* name);

struct Command {
  std::vector<std::string> argv;  // never passed to a shell
  EnvironmentEdits environment;
  Path directory;     // empty: ours
  std::string input;  // its whole standard input
};

// Starts the command in a session of its own, with standard output and error on `output` (-1:
// ours). It is sent `on_our_death` if we die. Throws Refusal if the program cannot be run.
pid_t spawn(const Command& command, int output, int on_our_death);

struct Captured {
  int status = 0;  // as from waitpid
  std::string output;
};

// Runs the command to its end. Throws Refusal if it cannot be run or outlasts the limit.
Captured capture(const Command& command, Seconds limit);

// "exited with status 3" or "was killed by SIGSEGV", from a waitpid status.
std::string describe_exit(int status);
std::string signal_name(int signal);

// The words as they could be typed into a POSIX shell.
std::string shell_words(const std::vector<std::string>& words);

// Gives a new child default signal handling and an empty signal mask.
void reset_signals();

}  // namespace watchbill
