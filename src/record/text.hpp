// Users' text, made fit to show.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/units.hpp"

namespace watchbill {

// One line that cannot steer a terminal or break XML: control characters, marks that reorder text
// and bytes that are not UTF-8 are spelt out, as in \x1b.
std::string harmless(std::string_view text);

// How many columns harmless text takes. Errs on the wide side for scripts it does not know.
std::size_t columns_of(std::string_view text);

// Harmless text cut to a width, ending in "..." if it was too long.
std::string clipped(std::string_view text, std::size_t columns);

// As a terminal would have left them: a line that was rewritten with \r keeps its last state.
std::vector<std::string_view> lines_of(std::string_view text);

std::string some_of(const std::vector<std::string>& names);  // "a, b, c and 4 more"
std::string clock_time(Seconds duration);                    // "0:03:07"
std::string percent(double fraction);                        // "82%"

}  // namespace watchbill
