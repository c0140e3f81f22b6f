// What the scheduler, a resident's supervisor and its fork server say to one another.
#pragma once

#include <csignal>

#include "cluster/hardware.hpp"
#include "cluster/resident_launch.hpp"
#include "resident/memory.hpp"
#include "wire/process_messages.hpp"

namespace watchbill::wire {

// Orders. The supervisor passes on to the fork server those that concern it.

struct Welcome {
  Allowance allowance;
  Json python;    // the keywords of preload.prepare
  int claim = 0;  // how many cores to claim against other pools on the node
  Seconds beat = 0;
  int most_silent_beats = 0;
  MESSAGE(Welcome, allowance, python, claim, beat, most_silent_beats)
};

// When a resident is to end a watched tree.
struct Limits {
  MiB memory = 0;         // what is booked for it; 0: nothing, and it is never killed for memory
  bool declared = false;  // whether that is a limit
  MiB shared_inputs = 0;  // booked apart, so not counted against it
  Seconds stop_patience = 0;  // how long it may stay stopped by a signal
  ProcessId companion{};      // another process on the node, whose memory counts with its own
  // A pool step's driver may use whatever its workers leave of the step's declared total.
  MiB total = 0;       // of a driver
  ProcessId driver{};  // of a worker
  FIELDS(Limits, memory, declared, shared_inputs, stop_patience, companion, total, driver)
};

struct Fork {
  ProcessId process{};
  ProcessStart start;
  Limits limits;
  std::vector<std::string> imports;
  std::vector<std::string> shared;  // the keys of its shared inputs
  std::size_t status_block = 0;     // its position, which the supervisor chooses
  MESSAGE(Fork, process, start, limits, imports, shared, status_block)
};

struct WatchRanks {
  ProcessId process{};
  std::string marker;
  Limits limits;
  MESSAGE(WatchRanks, process, marker, limits)
};

struct Kill {
  ProcessId process{};
  std::string cause;
  std::string detail;
  MESSAGE(Kill, process, cause, detail)
};

// Frees a shared input.
struct Drop {
  std::string key;
  MESSAGE(Drop, key)
};

// A message to or from a process's link, which the resident does not read.
struct Relay {
  ProcessId process{};
  Json message;
  MESSAGE(Relay, process, message)
};

// Reports.

// The first message of a resident that a launcher started.
struct Hello {
  NodeIdentity identity;
  std::string address;
  std::string scheduler_address;  // as seen from there
  MESSAGE(Hello, identity, address, scheduler_address)
};

struct HardwareFound {
  Hardware hardware;
  MESSAGE(HardwareFound, hardware)
};

// The fork server has imported the suite.
struct Ready {
  std::vector<std::string> notes;  // for the user
  MESSAGE(Ready, notes)
};

struct Heartbeat {
  MiB used = 0;
  MESSAGE(Heartbeat, used)
};

struct Forked {
  ProcessId process{};
  int pid = 0;
  KiB inherited = 0;
  MESSAGE(Forked, process, pid, inherited)
};

// A child of the fork server is gone, with all that it left behind, or could not be forked.
struct Reaped {
  ProcessId process{};
  int status = SIGKILL;
  KiB grew = 0;
  std::optional<std::string> error;
  MESSAGE(Reaped, process, status, grew, error)
};

struct Ended {
  ProcessId process{};
  std::string cause;
  std::string detail;
  int status = 0;
  int pid = 0;
  MiB peak = 0;
  std::optional<LastStatus> status_block;
  MESSAGE(Ended, process, cause, detail, status, pid, peak, status_block)
};

// The resident is about to exit.
struct Leaving {
  std::optional<int> signal;  // unset if it leaves because its fork server is gone
  MESSAGE(Leaving, signal)
};

using ToResident = std::variant<Welcome, Fork, WatchRanks, Kill, Drop, Relay, Stop>;
using FromResident = std::variant<HardwareFound, Ready, Refused, Leaving, Heartbeat, Relay, Ended>;
using FromForkServer = std::variant<Ready, Refused, Forked, Reaped>;

// The keywords of preload.import_late.
struct LateImports {
  std::vector<std::string> modules;
  FIELDS(LateImports, modules)
};

// The keywords of entries.edit_environment.
struct EnvironmentChange {
  EnvironmentEdits edits;
  FIELDS(EnvironmentChange, edits)
};

}  // namespace watchbill::wire
