// What a run says on its standard output as it goes.
#pragma once

#include <memory>

#include "record/passages.hpp"

namespace watchbill {

class Narrator {
 public:
  virtual ~Narrator() = default;

  // Called once the event is part of the run's state. May throw std::system_error about a log.
  virtual void tell(const events::Any& event) = 0;
  virtual void tick() {}
};

// Each also ends tasks' logs with their verdicts. The run and the terminal must outlive it.
std::unique_ptr<Narrator> parallel_narrator(const RunState& run, Terminal& terminal, bool quiet);
std::unique_ptr<Narrator> serial_narrator(const RunState& run, Terminal& terminal, bool quiet);

// "8 workers (target 16, minimum 2) of 1 core and 512 MiB each, embedded, on node0"
std::string describe_lease(const events::LeaseOpened& lease);

// A sentence for an event that nobody should miss, such as a lost node; empty for any other.
std::string describe_mishap(const events::Any& event);

}  // namespace watchbill
