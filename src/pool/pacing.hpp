// How much work a worker is sent ahead of need.
#pragma once

#include "base/units.hpp"

namespace watchbill::pool::pacing {

inline constexpr Seconds bundle = 4e-3;        // the work in one bundle; a worker holds at most two
inline constexpr Seconds long_piece = 12e-3;   // no piece waits behind one that may take this long
inline constexpr Seconds patience = 30e-3;     // a worker hands back what it has not begun by then
inline constexpr Seconds longest_hold = 8e-3;  // of a finished result, for later ones in its bundle

// What a long or unmeasured piece is booked at: more than any run of short ones adds up to.
inline constexpr Seconds indefinite = 1000;

}  // namespace watchbill::pool::pacing
