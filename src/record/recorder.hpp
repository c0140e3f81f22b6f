// Writes a run's record. Each event is appended to the stream, and the results file and the display
// follow from those events alone.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "plan/graph.hpp"
#include "record/events.hpp"

namespace watchbill {

enum class Voice { parallel, serial };

struct RecorderOptions {
  Voice voice = Voice::parallel;
  bool quiet = false;
  Seconds origin = 0;             // monotonic_now() when the command began; events count from it
  events::RunStarted allocation;  // filled in as far as `nodes`; the recorder adds the rest
};

class Recorder {
 public:
  // Records run_started and writes the first results. The plan and graph must outlive it.
  Recorder(const Plan& plan, const Graph& graph, const RecorderOptions& options);
  ~Recorder();

  // Does not throw when the disk is full: see `trouble`.
  void record(const events::Any& event);

  // Called a few times a second, to redraw and to write results that were held back.
  void tick();

  // Records run_finished, writes the last results and prints the summary. Returns whether every
  // step passed.
  bool finish(std::optional<int> signal);

  // Why the record could not be written, or empty.
  [[nodiscard]] const std::string& trouble() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

// By step: its estimate, else how long it took when it last passed in this work directory, scaled
// from the cores that it then had to its target.
std::vector<std::optional<Seconds>> expected_durations(const Plan& plan);

// Lowers each lease's target to the number of pieces that it last had, since no more workers than
// that could help. A step with an estimate is left alone, as that is for its declared width.
void narrow_leases_to_their_pieces(Plan& plan);

}  // namespace watchbill
