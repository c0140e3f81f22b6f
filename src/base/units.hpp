// Sizes and durations, as users type them and as we print them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace watchbill {

using MiB = std::int64_t;
using Seconds = double;

inline constexpr std::int64_t bytes_per_mib = std::int64_t{1} << 20;

// Reads "48GiB", "48 gb", "1.5G" or a bare number of MiB, rounding up. GB, G and GiB all mean
// 2^30 bytes, as they do to Slurm and PBS. Throws Refusal.
MiB parse_size(std::string_view text);

std::string format_size(MiB size);              // "512 MiB", "1.5 GiB"
std::string format_duration(Seconds duration);  // "12 ms", "4.2 s", "3:07", "1:02:03"

// "1 step", "2 steps".
std::string count_of(std::int64_t count, std::string_view noun);

// A steady clock with an arbitrary origin.
Seconds monotonic_now();
Seconds unix_now();

}  // namespace watchbill
