#include "record/text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace watchbill {
namespace {

struct Letter {
  char32_t code = 0;
  std::size_t bytes = 1;
  bool valid = true;
};

Letter first_letter(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const auto bytes = static_cast<std::size_t>(std::countl_one(lead));
  if (bytes == 0) return {lead};
  const Letter stray{lead, 1, false};
  if (bytes == 1 || bytes > std::min<std::size_t>(4, text.size())) return stray;
  char32_t code = lead & (0x7fU >> bytes);
  for (const unsigned char next : text.substr(1, bytes - 1)) {
    if (std::countl_one(next) != 1) return stray;
    code = code << 6U | (next & 0x3fU);
  }
  constexpr std::array<char32_t, 3> least{0x80, 0x800, 0x10000};
  if (code < least[bytes - 2] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) return stray;
  return {code, bytes};
}

bool steers(char32_t code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069) || code == 0xfffe || code == 0xffff;
}

// wcwidth would need the process's locale set, which belongs to Python.
std::size_t width_of(char32_t code) {
  return code < 0x1100 || (code >= 0x2000 && code < 0x2300) ? 1 : 2;
}

}  // namespace

std::string harmless(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const auto letter = first_letter(text);
    const auto code = static_cast<std::uint32_t>(letter.code);
    if (code == '\t') {
      shown += "    ";
    } else if (code == '\n') {
      shown += "\\n";
    } else if (letter.valid && !steers(letter.code)) {
      shown += text.substr(0, letter.bytes);
    } else {
      shown += code < 0x100 ? fmt::format("\\x{:02x}", code) : fmt::format("\\u{:04x}", code);
    }
    text.remove_prefix(letter.bytes);
  }
  return shown;
}

std::size_t columns_of(std::string_view text) {
  std::size_t columns = 0;
  while (!text.empty()) {
    const auto letter = first_letter(text);
    columns += width_of(letter.code);
    text.remove_prefix(letter.bytes);
  }
  return columns;
}

std::string clipped(std::string_view text, std::size_t columns) {
  if (columns_of(text) <= columns) return std::string(text);
  const std::string dots(std::min<std::size_t>(3, columns), '.');
  std::size_t kept = 0;
  for (auto taken = dots.size();;) {
    const auto letter = first_letter(text.substr(kept));
    taken += width_of(letter.code);
    if (taken > columns) return std::string(text.substr(0, kept)) + dots;
    kept += letter.bytes;
  }
}

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    auto line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    while (line.ends_with('\r')) line.remove_suffix(1);
    lines.push_back(line.substr(line.rfind('\r') + 1));
  }
  while (!lines.empty() && lines.back().empty()) lines.pop_back();
  return lines;
}

std::string some_of(const std::vector<std::string>& names) {
  constexpr std::ptrdiff_t most = 3;
  const auto shown = std::min(most, std::ssize(names));
  auto text = fmt::format("{}", fmt::join(names.begin(), names.begin() + shown, ", "));
  if (std::ssize(names) > shown) text += fmt::format(" and {} more", std::ssize(names) - shown);
  return text;
}

std::string clock_time(Seconds duration) {
  const auto whole = std::llround(duration);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string percent(double fraction) { return fmt::format("{:.0f}%", 100 * fraction); }

}  // namespace watchbill
