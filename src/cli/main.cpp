#include "cli/main.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/refusal.hpp"
#include "cli/commands.hpp"
#include "cli/usage_errors.hpp"

namespace watchbill {
namespace {

// Returns the exit status.
int refuse(const Refusal& refusal) {
  fmt::print(stderr, "error: {}\n", refusal.what());
  if (!refusal.hint().empty()) fmt::print(stderr, "hint: {}\n", refusal.hint());
  return 2;
}

// As when it is piped to `head`.
bool output_is_unread() {
  pollfd output{.fd = STDOUT_FILENO, .events = 0, .revents = 0};
  return poll(&output, 1, 0) == 1;
}

}  // namespace

const char* version() { return WATCHBILL_VERSION; }

int run_command_line(std::vector<std::string> arguments, const Interpreter& python) {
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
    return error.get_exit_code() == 0 ? app.exit(error) : refuse(explain_usage(app, error));
  } catch (const Refusal& refusal) {
    return refuse(refusal);
  } catch (const std::system_error& error) {
    if (error.code() == std::errc::broken_pipe && output_is_unread()) return 128 + SIGPIPE;
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
  return invocation.status;
}

}  // namespace watchbill
