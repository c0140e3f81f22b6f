// How much work a worker is sent ahead of need. A tunnel's messages cost more than a local
// socket's, so it takes larger bundles.
#pragma once

#include "base/units.hpp"

namespace watchbill::pool {

struct Pacing {
  Seconds bundle;        // the work in one bundle; a worker holds at most two
  Seconds long_piece;    // no piece waits behind one that is expected to take this long
  Seconds patience;      // a worker hands back what it has not begun in this time
  Seconds longest_hold;  // the longest that a finished result waits for later ones in its bundle
};

constexpr Pacing pacing(bool tunnelled) {
  return tunnelled ? Pacing{8e-3, 20e-3, 50e-3, 4e-3} : Pacing{4e-3, 12e-3, 30e-3, 8e-3};
}

}  // namespace watchbill::pool
