// Tracing a process and all that it starts, as an ordinary user. Each step, worker and rank has a
// tracer of its own, on its own node and cores, so a check spreads as a run does.
#pragma once

#include <optional>
#include <string>

#include "check/observer.hpp"

namespace watchbill::check {

// Why processes cannot be traced here, or nothing if they can.
std::optional<std::string> tracing_obstacle();

// Forks, and returns only in the child, which is traced. This process becomes the tracer, and ends
// as the child does. Throws Refusal if it cannot trace.
void continue_traced(const TracerAssignment& assignment, int stacks);

// Only a traced thread is heard.
void tell_tracer(const TracerMessage& message);

}  // namespace watchbill::check
