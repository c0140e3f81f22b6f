// The subcommands. Each group adds itself to the parser, with a callback that does its work.
#pragma once

#include <CLI/CLI.hpp>

#include "base/interpreter.hpp"
#include "cli/calls.hpp"

namespace watchbill {

// Outlives every callback.
struct Invocation {
  const Interpreter& python;
  int status = 0;
};

void add_check_command(CLI::App& app, Invocation& invocation);
void add_list_command(CLI::App& app, Invocation& invocation);
void add_plan_command(CLI::App& app, Invocation& invocation);
void add_setup_commands(CLI::App& app, Invocation& invocation);
// The file or package that defines the components.
void add_source_argument(CLI::App& command, Nullable<std::string>& source);

struct Pretence;

// --local-nodes and its kin.
void add_pretence_options(CLI::App& command, Pretence& pretence);

void add_run_commands(CLI::App& app, Invocation& invocation);
void add_record_commands(CLI::App& app);

}  // namespace watchbill
