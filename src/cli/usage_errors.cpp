#include "cli/usage_errors.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace watchbill {
namespace {

// Letters to add, drop or change.
std::size_t edits_between(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    auto diagonal = row[0]++;
    for (std::size_t at = 1; at < row.size(); ++at) {
      const auto changed = diagonal + (letter == to[at - 1] ? 0 : 1);
      diagonal = row[at];
      row[at] = std::min({changed, row[at] + 1, row[at - 1] + 1});
    }
  }
  return row.back();
}

// Its commands and long options.
std::vector<std::string> words_known_to(const CLI::App& command) {
  std::vector<std::string> words;
  for (const auto* below : command.get_subcommands([](const CLI::App*) { return true; })) {
    const bool group = below->get_name().empty();  // of options
    std::ranges::copy(group ? words_known_to(*below) : std::vector{below->get_name()},
                      std::back_inserter(words));
  }
  for (const auto* option : command.get_options()) {
    for (const auto& name : option->get_lnames()) words.push_back("--" + name);
  }
  return words;
}

}  // namespace

Refusal explain_usage(const CLI::App& app, const CLI::ParseError& error) {
  constexpr std::size_t most_edits = 2;
  const auto chosen = app.get_subcommands();
  const auto& command = chosen.empty() ? app : *chosen.front();
  const auto name = chosen.empty() ? app.get_name() : app.get_name() + " " + command.get_name();
  const auto help = fmt::format("see '{} --help'", name);
  const auto strays = command.remaining();
  if (strays.empty()) return Refusal(error.what(), help);

  // A misspelt option is also the reason why a required one is missing.
  const auto word = strays.front().substr(0, strays.front().find('='));
  const char* kind = word.starts_with('-') ? "has no option"
                     : chosen.empty()      ? "has no command"
                                           : "did not expect";
  const auto cause = fmt::format("{} {} '{}'", name, kind, word);
  const auto distance = [&](const std::string& known) { return edits_between(word, known); };
  const auto nearest = std::ranges::min(words_known_to(command), {}, distance);
  if (distance(nearest) <= most_edits)
    return Refusal(cause, fmt::format("did you mean '{}'?", nearest));
  if (chosen.empty() && word.ends_with(".py")) {
    return Refusal(cause, fmt::format("to run that file: {} run {} -w work", name, word));
  }
  const bool directory = !word.starts_with('-') && command.get_option_no_throw("-w") != nullptr;
  return Refusal(cause, directory ? "a work directory goes after -w; " + help : help);
}

}  // namespace watchbill
