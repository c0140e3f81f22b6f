#include "base/units.hpp"
#include "fuzz.hpp"

void watchbill::fuzz(std::string_view input) {
  const MiB size = parse_size(input);
  require(size >= 0 && parse_size(std::to_string(size)) == size && !format_size(size).empty());
}
