// Makes sense of a step's stops: who each thread is, which paths it uses, and where they must lead.
#pragma once

#include <sys/stat.h>

#include <map>
#include <optional>

#include "check/busy_meter.hpp"
#include "check/notebook.hpp"
#include "check/rules.hpp"

namespace watchbill::check {

// Passed as the directory of faccessat, it makes the path a message to the tracer.
inline constexpr int message_descriptor = -0x7762;

// What a traced thread says of itself as it enters or leaves the user's code.
struct TracerMessage {
  bool user_code = false;
  std::optional<std::string> piece;
  std::optional<int> cores;
  std::optional<bool> fresh;
  FIELDS(TracerMessage, user_code, piece, cores, fresh)
};

// What one tracer is to watch for.
struct TracerAssignment {
  Surroundings surroundings;
  Territory territory;
  std::string notebooks;  // a directory
  FIELDS(TracerAssignment, surroundings, territory, notebooks)
};

class Observer {
 public:
  // `stacks` is for the Notebook, or -1 if the process will not be Python, as an MPI rank is not.
  Observer(const TracerAssignment& assignment, int stacks, pid_t root);

  [[nodiscard]] bool knows(pid_t thread) const { return threads_.contains(thread); }
  void on_birth(pid_t parent, pid_t child);
  void on_exec(pid_t thread, pid_t former);
  void on_death(pid_t thread);
  void on_stop(pid_t thread) { notebook_.end_stack(thread); }
  bool may_deliver(pid_t thread, int signal);

  // Returns whether the thread is to stop again as the call returns.
  bool on_call(pid_t id, unsigned long which);
  void on_return(pid_t id);

  // Called every few hundredths of a second.
  void on_tick();

 private:
  struct Pending {
    Tracee on_entry;
    std::vector<NotebookEntry> if_it_succeeds;
  };

  struct Thread {
    pid_t process = 0;
    bool in_python = false;  // in the step's or worker's own process, which can give its stack
    bool in_user_code = false;
    bool fresh = false;  // it has a process to itself, and may use its directory as it likes
    std::optional<std::string> piece;
    std::string program;  // what it has become by exec
    int origin = 0;       // the stack at which the user's code started it, or an ancestor
    std::optional<Pending> pending;
  };

  void on_message(Thread& thread, const TracerMessage& message);
  void on_print(pid_t id, int descriptor);
  bool on_paths(pid_t id, const Call& call, Tracee& tracee);
  void note(pid_t id, NotebookEntry entry);

  View view_;
  Rules rules_;
  Notebook notebook_;
  std::map<pid_t, Thread> threads_;
  std::array<struct stat, 2> streams_{};  // our standard output and error, which the step inherited
  BusyMeter meter_;
  int cores_ = 0;  // how many threads may be busy; 0: not known, so any number
  int most_busy_ = 0;
  bool overran_once_ = false;
};

}  // namespace watchbill::check
