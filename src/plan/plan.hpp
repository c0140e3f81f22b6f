// What a run is to do: the steps, what each asks for, and how they are tied. Plain data, with no
// knowledge of processes or of Python.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "base/ids.hpp"
#include "base/json.hpp"
#include "base/units.hpp"

namespace watchbill {

inline constexpr std::size_t most_steps = 2'000'000;
inline constexpr int most_of_a_resource = 10'000'000;  // tasks, cores, GPUs or workers of one step
inline constexpr MiB most_memory = 100'000'000'000;    // times the above, still within 64 bits

template <typename Amount>
struct Range {
  Amount minimum{};
  Amount target{};
  bool operator==(const Range&) const = default;
};

enum class Engine { embedded, dask };
const char* engine_name(Engine engine);

struct PoolRequest {
  Range<int> workers{1, 1};
  int cores_per_worker = 1;
  int pieces_per_worker = 1;
  int retries = 0;
  std::optional<Engine> engine;  // unset: chosen at admission
  // The driver is a wb.Pool's caller: nothing is booked for it, and workers divide all the memory.
  bool outside_driver = false;
  std::optional<NodeId> driver_node;  // where an outside driver is, if in the allocation at all
};

// A step that is not MPI has one task, whose cores are the step's `cores`.
struct Request {
  Range<int> tasks{1, 1};
  Range<int> cores_per_task{1, 1};
  Range<int> gpus{0, 0};             // in all
  std::optional<Range<MiB>> memory;  // in all; unset: its cores' share of the node
  int threads = 1;                   // for libraries in the step's own process
  int max_tasks_per_node = most_of_a_resource;
  bool may_span_nodes = false;
  bool alone = false;  // task_parallelism_allowed=False
  // It waits for all that the idle allocation would give it, so no other step affects its width.
  bool full_width = false;
  std::optional<PoolRequest> pool;
  std::vector<SharedId> shared;

  [[nodiscard]] std::int64_t target_cores() const {
    return pool ? std::int64_t{pool->workers.target} * pool->cores_per_worker
                : std::int64_t{tasks.target} * cores_per_task.target;
  }
};

struct Step {
  std::string path;  // its identity, relative to the work directory
  std::string name;
  Path log;                            // absolute; empty: the terminal
  std::vector<std::string> inputs;     // absolute
  std::vector<std::string> outputs;    // absolute
  std::vector<std::string> needs;      // steps whose failure blocks it, and whose rerun reruns it
  std::vector<std::string> follows;    // steps whose rerun reruns it, and whose failure it outlives
  std::vector<std::string> after;      // steps whose failure blocks it, and whose rerun it ignores
  std::vector<std::string> read_from;  // as `follows`, but seen in its last run, not declared
  Request request;
  std::optional<Seconds> timeout;
  std::optional<Seconds> estimate;
  Json finished;             // the stored verdict if it is complete and current, else null
  std::string rerun_reason;  // why a stored verdict no longer holds
  Json payload;              // handed to the step's process untouched

  // It only links its outputs, so what it would have waited for and read does not matter.
  [[nodiscard]] bool cached() const {
    return finished.contains("cached") && finished["cached"] == true;
  }
};

struct Task {
  std::string path;
  std::vector<StepId> steps;  // in the task's order
  Path log;                   // absolute; empty if it has none
};

struct SharedInput {
  std::string key;
  std::string name;
  MiB memory = 0;
  Json recipe;  // this and its file are handed to its loader untouched
  std::string recipe_file;
};

struct Plan {
  std::string suite;
  Path work_dir;
  Path record_dir;  // where the results and events go
  Json provenance;
  Json python;              // what the fork servers import, and which entry point runs a step
  Json settings;            // the [residents] and [parallel] options, for whoever starts processes
  std::vector<Step> steps;  // in suite order
  std::vector<Task> tasks;
  std::vector<SharedInput> shared;

  [[nodiscard]] const Step& step(StepId id) const { return steps[index(id)]; }
};

// Throws Refusal, naming the step and the field.
Plan read_plan(const Json& document);

}  // namespace watchbill
