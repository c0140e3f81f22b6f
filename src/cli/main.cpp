#include "cli/main.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/refusal.hpp"
#include "cli/commands.hpp"

namespace watchbill {

const char* version() { return WATCHBILL_VERSION; }

int run_command_line(std::vector<std::string> arguments, const Interpreter& python) {
  constexpr int refused = 2;
  CLI::App app("Run a suite of scientific steps over every node of an allocation.", "watchbill");
  app.set_version_flag("--version", "watchbill " WATCHBILL_VERSION);
  app.require_subcommand(0, 1);
  app.footer(
      "Exit status: 0 all passed, 1 something failed, 2 refused before anything ran, "
      "128 + the signal when interrupted.");
  Invocation invocation{python};
  add_plan_command(app, invocation);
  add_list_command(app, invocation);
  add_setup_commands(app, invocation);
  add_run_commands(app, invocation);
  add_check_command(app, invocation);
  add_record_commands(app);

  if (arguments.empty()) arguments.emplace_back("--help");
  std::ranges::reverse(arguments);
  try {
    app.parse(arguments);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : refused;
  } catch (const Refusal& refusal) {
    fmt::print(stderr, "error: {}\n", refusal.what());
    if (!refusal.hint().empty()) fmt::print(stderr, "hint: {}\n", refusal.hint());
    return refused;
  } catch (const std::system_error& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
  return invocation.status;
}

}  // namespace watchbill
