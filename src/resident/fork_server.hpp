// The resident's other half: one thread that imports the suite's Python once, then only forks,
// kills and reaps. Any child of it that it did not fork is a stray that a step left behind.
#pragma once

#include "base/descriptor.hpp"
#include "base/interpreter.hpp"
#include "resident/status_blocks.hpp"

namespace watchbill {

// The supervisor's ends.
struct ForkServerSockets {
  Descriptor orders;
  Descriptor links;  // carries each new child's link, ahead of the message that announces it
};

// Forks it. It ends, with everything below it, when the supervisor is gone or has gone quiet.
ForkServerSockets start_fork_server(const Interpreter& python, const StatusBlocks& status_blocks,
                                    const Descriptor& not_inherited);

}  // namespace watchbill
