#include "base/units.hpp"

#include <fmt/format.h>

#include <cctype>
#include <charconv>
#include <chrono>
#include <cmath>

#include "base/refusal.hpp"

namespace watchbill {

MiB parse_size(std::string_view text) {
  constexpr double largest = 1e12;  // MiB; keeps every sum of sizes within 64 bits
  const auto refusal = [&] {
    return Refusal(fmt::format("'{:.60}' is not a size of memory", text),
                   "write a number of MiB, or a number and a unit, such as 48GiB or 1.5 GB");
  };
  const auto start = text.find_first_not_of(" \t\r\n");
  if (start == std::string_view::npos) throw refusal();
  double number = 0;
  const auto [rest, error] =
      std::from_chars(text.data() + start, text.data() + text.size(), number);
  if (error != std::errc{} || !(number >= 0)) throw refusal();

  std::string unit;
  for (const unsigned char letter : std::string_view(rest, text.data() + text.size())) {
    if (std::isspace(letter) == 0) unit += static_cast<char>(std::tolower(letter));
  }
  if (unit.empty()) unit = "m";
  const auto power = std::string_view("bkmgtp").find(unit.front());
  const auto suffix = unit.substr(1);
  if (power == std::string_view::npos) throw refusal();
  if (!suffix.empty() && (power == 0 || (suffix != "b" && suffix != "ib" && suffix != "i"))) {
    throw refusal();
  }
  const double size = std::ceil(std::ldexp(number, 10 * (static_cast<int>(power) - 2)));
  if (size > largest) throw refusal();
  return static_cast<MiB>(size);
}

std::string format_size(MiB size) {
  if (size < 1024) return fmt::format("{} MiB", size);
  const double gib = static_cast<double>(size) / 1024;
  return gib < 1000 ? fmt::format("{:.3g} GiB", gib) : fmt::format("{:.3g} TiB", gib / 1024);
}

std::string format_duration(Seconds duration) {
  if (duration < 0.9995) return fmt::format("{:.0f} ms", duration * 1000);
  if (duration < 59.95) return fmt::format("{:.1f} s", duration);
  const auto whole = std::llround(duration);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string count_of(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

Seconds monotonic_now() {
  return std::chrono::duration<Seconds>(std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

Seconds unix_now() {
  return std::chrono::duration<Seconds>(std::chrono::system_clock::now().time_since_epoch())
      .count();
}

}  // namespace watchbill
