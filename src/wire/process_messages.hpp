// What a forked process is told to do, and the messages that pass on its link.
#pragma once

#include "base/command.hpp"
#include "wire/lease_messages.hpp"

// A variable that is to be removed travels as null.
template <>
struct nlohmann::adl_serializer<watchbill::EnvironmentEdits> {
  static void to_json(json& object, const watchbill::EnvironmentEdits& edits) {
    object = json::object();
    for (const auto& [name, value] : edits) object[name] = watchbill::or_null(value);
  }
  static void from_json(const json& object, watchbill::EnvironmentEdits& edits) {
    for (const auto& [name, value] : object.items()) {
      edits[name] = watchbill::optional_field<std::string>(object, name.c_str());
    }
  }
};

namespace watchbill::wire {

// The message, if it has this type. Whoever hears a link ignores the types that it does not know.
template <HasType Message>
std::optional<Message> as(const Json& message) {
  if (message.at("type").get_ref<const std::string&>() != Message::type) return std::nullopt;
  return message.get<Message>();
}

// The whole allocation, under the names that a step's constrain_resources expects.
struct AvailableResources {
  int cores = 0;
  int nodes = 0;
  int cores_per_node = 0;
  int gpus = 0;
  int gpus_per_node = 0;
  bool mpi_allowed = true;
  FIELDS(AvailableResources, cores, nodes, cores_per_node, gpus, gpus_per_node, mpi_allowed)
};

struct GrantedResources {
  int ntasks = 1;
  int cpus_per_task = 1;
  int cores = 1;
  int gpus = 0;
  MiB memory_mib = 0;
  std::vector<std::string> nodes;
  FIELDS(GrantedResources, ntasks, cpus_per_task, cores, gpus, memory_mib, nodes)
};

struct StepSpec {
  static constexpr auto type_key = "role", type = "step";
  std::string path;
  Json payload;
  bool serial = false;
  std::optional<std::string> log;
  AvailableResources available;
  GrantedResources granted;
  std::optional<LeaseTerms> lease;
  FIELDS(StepSpec, path, payload, serial, log, available, granted, lease)
};

struct WorkerSpec {
  static constexpr auto type_key = "role", type = "worker";
  std::string step;
  std::string directory;
  bool outside_driver = false;
  int worker = 0;
  int pieces_per_worker = 1;
  int cores = 1;
  MiB memory_mib = 0;
  std::optional<std::string> start_in;  // set by the check, in place of `directory`
  FIELDS(WorkerSpec, step, directory, outside_driver, worker, pieces_per_worker, cores, memory_mib,
         start_in)
};

// A Dask scheduler or worker.
struct DaskSpec {
  static constexpr auto type_key = "role", type = "dask";
  std::string step;
  std::string directory;
  bool outside_driver = false;
  std::string name;
  std::string host;     // to listen at
  std::string key;      // the run's
  std::string scratch;  // a directory to spill in; empty if it will hold no data
  int threads = 1;
  MiB memory_mib = 0;
  FIELDS(DaskSpec, step, directory, outside_driver, name, host, key, scratch, threads, memory_mib)
};

// Answers a driver's AskDigests.
struct DigestSpec {
  static constexpr auto type_key = "role", type = "digest";
  std::string step;
  std::vector<std::string> variables;
  FIELDS(DigestSpec, step, variables)
};

struct LoaderSpec {
  static constexpr auto type_key = "role", type = "loader";
  std::string loads;  // the shared input's key
  std::string name;
  Json recipe;
  std::string recipe_file;
  int descriptor = -1;  // of the memory file to fill, which the fork server makes
  FIELDS(LoaderSpec, loads, name, recipe, recipe_file, descriptor)
};

using ProcessSpec = std::variant<StepSpec, WorkerSpec, DaskSpec, DigestSpec, LoaderSpec>;

// What every forked process applies to itself first, whatever its role.
struct ProcessSetup {
  std::string node;
  std::vector<int> cpus;
  std::vector<std::string> gpus;
  int threads = 1;
  EnvironmentEdits environment;
  std::string log;  // empty: the terminal
  bool fresh_log = false;
  FIELDS(ProcessSetup, node, cpus, gpus, threads, environment, log, fresh_log)
};

// The keywords of place.run_process. The child itself fills in the last three.
struct ProcessStart {
  std::string entry;  // "module:function"
  ProcessSpec spec;
  ProcessSetup setup;
  int link = -1;
  std::map<std::string, int> shared;  // the descriptor of each shared input, by its key
  std::uintptr_t status_block = 0;    // its address
  FIELDS(ProcessStart, entry, spec, setup, link, shared, status_block)
};

// A Refusal on its way from another process.
struct Refused {
  std::string cause;
  std::string hint;
  MESSAGE(Refused, cause, hint)
};

// What the entry point returned, or else what it raised.
struct EntryResult {
  Json value;
  std::optional<Refused> refusal;
  MESSAGE(EntryResult, value, refusal)
};

// A worker or a Dask server can now be reached.
struct Listening {
  std::string contact;
  MESSAGE(Listening, contact)
};

// The answer to an MpiRequest that was not refused.
struct Launched {
  int returncode = 0;
  std::string error;  // empty if the program succeeded
  MESSAGE(Launched, returncode, error)
};

// Ends a wb.Pool's scheduler, or a resident.
struct Stop {
  MESSAGE(Stop)
};

using ToProcess =
    std::variant<WorkerJoined, WorkerLoss, RelayLost, Drain, LeaseFinal, DaskReady, DaskLost,
                 DaskClosed, Digests, LeaseFailed, CloseLease, LeaseTerms, Launched, Refused>;

}  // namespace watchbill::wire
