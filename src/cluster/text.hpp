// Taking apart what the kernel and batch systems print.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace watchbill {

// The parts that are not empty, between any of the separators.
inline std::vector<std::string> fields_of(std::string_view text,
                                          std::string_view separators = " \t\r\n") {
  std::vector<std::string> fields;
  for (auto start = text.find_first_not_of(separators); start != std::string_view::npos;) {
    const auto end = text.find_first_of(separators, start);
    fields.emplace_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return fields;
}

// Nothing unless the text is all digits, and they fit.
template <typename Number = int>
std::optional<Number> whole_number(std::string_view text) {
  Number number = 0;
  const char* const end = text.data() + text.size();
  const auto read = std::from_chars(text.data(), end, number);
  if (read.ec != std::errc{} || read.ptr != end || text.front() == '-') return std::nullopt;
  return number;
}

// What follows the first `label`, up to any of `ends`. Empty if there is no such label.
inline std::string_view text_after(std::string_view text, std::string_view label,
                                   std::string_view ends = " \t\r\n") {
  const auto found = text.find(label);
  if (found == std::string_view::npos) return {};
  const auto rest = text.substr(found + label.size());
  return rest.substr(0, rest.find_first_of(ends));
}

inline bool mentions(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// Seconds in "[days-]hours:minutes:seconds". Nothing for "UNLIMITED" and the like.
inline std::optional<double> clock_seconds(std::string_view text) {
  const auto parts = fields_of(text, "-:");
  if (parts.size() < 3 || parts.size() > 4) return std::nullopt;
  double total = 0;
  for (std::size_t place = 0; place < parts.size(); ++place) {
    const auto number = whole_number(parts[place]);
    if (!number) return std::nullopt;
    total = total * (parts.size() - place == 3 ? 24 : 60) + *number;
  }
  return total;
}

}  // namespace watchbill
