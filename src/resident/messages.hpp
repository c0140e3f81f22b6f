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
  static constexpr auto type = "welcome";
  Allowance allowance;
  Json python;    // the keywords of preload.prepare
  int claim = 0;  // how many cores to claim against other pools on the node
  Seconds beat = 0;
  int most_silent_beats = 0;
  FIELDS(Welcome, allowance, python, claim, beat, most_silent_beats)
};

// When a resident is to end a watched tree.
struct Limits {
  MiB memory = 0;         // what is booked for it; 0: nothing, and it is never killed for memory
  bool declared = false;  // whether that is a limit
  MiB shared_inputs = 0;  // booked apart, so not counted against it
  Seconds stop_patience = 0;  // how long it may stay stopped by a signal
  FIELDS(Limits, memory, declared, shared_inputs, stop_patience)
};

struct Fork {
  static constexpr auto type = "fork";
  ProcessId process{};
  ProcessStart start;
  Limits limits;
  std::vector<std::string> imports;
  std::vector<std::string> shared;  // the keys of its shared inputs
  std::size_t status_block = 0;     // its position, which the supervisor chooses
  FIELDS(Fork, process, start, limits, imports, shared, status_block)
};

struct WatchRanks {
  static constexpr auto type = "watch";
  ProcessId process{};
  std::string marker;
  ProcessId companion{};
  Limits limits;
  FIELDS(WatchRanks, process, marker, companion, limits)
};

struct Kill {
  static constexpr auto type = "kill";
  ProcessId process{};
  std::string cause;
  std::string detail;
  FIELDS(Kill, process, cause, detail)
};

// Frees a shared input.
struct Drop {
  static constexpr auto type = "drop";
  std::string key;
  FIELDS(Drop, key)
};

// A message to or from a process's link, which the resident does not read.
struct Relay {
  static constexpr auto type = "relay";
  ProcessId process{};
  Json message;
  FIELDS(Relay, process, message)
};

// Reports.

// The first message of a resident that a launcher started.
struct Hello {
  static constexpr auto type = "hello";
  NodeIdentity identity;
  std::string address;
  FIELDS(Hello, identity, address)
};

struct HardwareFound {
  static constexpr auto type = "hardware";
  Hardware hardware;
  FIELDS(HardwareFound, hardware)
};

// The fork server has imported the suite.
struct Ready {
  static constexpr auto type = "ready";
  std::vector<std::string> notes;  // for the user
  FIELDS(Ready, notes)
};

struct Heartbeat {
  static constexpr auto type = "heartbeat";
  MiB used = 0;
  FIELDS(Heartbeat, used)
};

struct Forked {
  static constexpr auto type = "forked";
  ProcessId process{};
  int pid = 0;
  KiB inherited = 0;
  FIELDS(Forked, process, pid, inherited)
};

// A child of the fork server is gone, with all that it left behind, or could not be forked.
struct Reaped {
  static constexpr auto type = "reaped";
  ProcessId process{};
  int status = SIGKILL;
  KiB grew = 0;
  std::optional<std::string> error;
  FIELDS(Reaped, process, status, grew, error)
};

struct Ended {
  static constexpr auto type = "ended";
  ProcessId process{};
  std::string cause;
  std::string detail;
  int status = 0;
  int pid = 0;
  MiB peak = 0;
  std::optional<LastStatus> status_block;
  FIELDS(Ended, process, cause, detail, status, pid, peak, status_block)
};

// The resident is about to exit.
struct Leaving {
  static constexpr auto type = "leaving";
  std::optional<int> signal;  // unset if it leaves because its fork server is gone
  FIELDS(Leaving, signal)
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
