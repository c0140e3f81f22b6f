#include "record/terminal.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>

#include "base/command.hpp"
#include "base/descriptor.hpp"
#include "record/text.hpp"

namespace watchbill {
namespace {

constexpr auto unlimited = std::string::npos;

void put(std::string_view text) {
  try {
    write_all(STDOUT_FILENO, text);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
    // A closed pipe or a lost terminal must not end a run: the record on disk has it all.
  }
}

// A job sent to the background would draw over its user's prompt.
bool in_background() {
  const pid_t foreground = tcgetpgrp(STDOUT_FILENO);
  return foreground > 0 && foreground != getpgrp();
}

}  // namespace

std::string plain_text(const Line& line) {
  std::string text;
  for (const auto& phrase : line) text += harmless(phrase.text);
  return text;
}

Terminal::Terminal()
    : interactive_(isatty(STDOUT_FILENO) != 0 && environment_value("TERM") != "dumb"),
      colour_(interactive_ && environment_value("NO_COLOR").value_or("").empty()) {}

Terminal::Size Terminal::size() {
  winsize window{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) < 0 || window.ws_col == 0 || window.ws_row == 0) {
    return {};
  }
  return {window.ws_col, window.ws_row};
}

std::string Terminal::styled(const Line& line, std::size_t columns) const {
  constexpr std::array codes{0, 1, 2, 32, 31, 33};
  std::string text;
  for (const auto& phrase : line) {
    auto words = harmless(phrase.text);
    if (columns != unlimited) {
      words = clipped(words, columns);
      columns -= columns_of(words);
    }
    const bool toned = colour_ && phrase.tone != Tone::plain && !words.empty();
    text += toned ? fmt::format("\x1b[{}m{}\x1b[0m", codes[static_cast<int>(phrase.tone)], words)
                  : words;
  }
  return text + '\n';
}

std::string Terminal::erasure() const {
  if (shown_widths_.empty() || in_background()) return {};
  // If the window has narrowed since, the terminal has wrapped what we drew.
  const auto columns = size().columns;
  std::size_t rows = 0;
  for (const auto width : shown_widths_) rows += width == 0 ? 1 : (width + columns - 1) / columns;
  return fmt::format("\r\x1b[{}A\x1b[J", rows);
}

void Terminal::print(const Lines& lines) {
  if (lines.empty()) return;
  auto text = erasure();
  for (const auto& line : lines) text += styled(line, unlimited);
  put(text + shown_);
}

void Terminal::show(const Lines& lines) {
  if (!interactive_) return;
  const auto [columns, rows] = size();
  std::string text;
  std::vector<std::size_t> widths;
  const auto count = in_background() ? 0 : std::min(lines.size(), rows - 1);
  for (std::size_t row = 0; row < count; ++row) {
    text += styled(lines[row], columns - 1);
    widths.push_back(std::min(columns_of(plain_text(lines[row])), columns - 1));
  }
  if (text == shown_) return;
  put(erasure() + text);
  shown_ = std::move(text);
  shown_widths_ = std::move(widths);
}

}  // namespace watchbill
