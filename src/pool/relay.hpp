// The lower half of a pool that spans nodes. One stream from the driver is shared out among a
// node's workers, which the relay meets just as a driver on their own node would.
//
// It decides nothing. It keeps each definition, so that one crosses the network once for the whole
// node, and it passes on what a dead worker left in its outbox.
#pragma once

#include "base/descriptor.hpp"

namespace watchbill::pool {

// Returns when the driver hangs up.
void relay(Descriptor driver);

}  // namespace watchbill::pool
