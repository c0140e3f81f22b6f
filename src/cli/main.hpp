// The `watchbill` command.
#pragma once

#include <string>
#include <vector>

#include "base/interpreter.hpp"

namespace watchbill {

const char* version();

// Returns the exit status. The arguments do not include the program's name.
int run_command_line(std::vector<std::string> arguments, const Interpreter& python);

}  // namespace watchbill
