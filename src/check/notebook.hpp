// What one tracer has seen, as lines of JSON in a file. Each is written at once, since a worker's
// tracer is killed with it.
//
// A sighting is tied to a line of Python by signalling the thread: faulthandler, which needs
// neither the GIL nor a return from a C library, writes that thread's stack for us to read.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <set>
#include <string>

#include "base/descriptor.hpp"
#include "base/fields.hpp"
#include "base/files.hpp"
#include "base/units.hpp"

namespace watchbill::check {

// Harmless to a process that has no handler for it.
inline constexpr int stack_signal = SIGURG;

// A line of the user's code.
struct SourceLine {
  std::string file;
  int line = 0;
  bool direct = false;  // it is known that no library stands between it and the system call
  FIELDS(SourceLine, file, line, direct)
};

// One thing that a tracer, or Python in a traced process, has seen.
struct NotebookEntry {
  std::string kind;  // a Sighting's kind, or "draft", "watched", "unchecked" or "stack"
  std::string subject;
  std::string action;
  std::optional<std::string> piece;
  std::optional<std::string> program;  // if a subprocess did it
  std::optional<int> stack;            // the number of the thread's stack at that moment
  std::optional<int> origin;           // the same for the line that started the thread
  std::optional<SourceLine> at;
  std::optional<bool> missing;  // whether the file that it tried to read was absent
  std::optional<int> busy;      // threads and processes
  std::optional<MiB> peak, limit;
  std::optional<std::string> text;  // a stack itself, or how a process ran out of memory
  std::optional<std::string> fix;
  std::optional<std::size_t> writer;  // the step that writes the file, once that is known
  FIELDS(NotebookEntry, kind, subject, action, piece, program, stack, origin, at, missing, busy,
         peak, limit, text, fix, writer)
};

class Notebook {
 public:
  // `stacks` is the descriptor of the file that faulthandler writes to.
  Notebook(const Path& file, int stacks);

  // False if this has been seen before.
  bool is_new(const std::string& kind, const std::string& subject);
  void write(const NotebookEntry& entry);

  // Returns the number under which the thread's present stack will be written.
  int ask_for_stack(pid_t process, pid_t thread);
  // Whether the signal may go to the thread now. Two stacks written at once would be mixed up.
  bool begin_stack(pid_t thread);
  // The thread has stopped again, so any stack that it was writing is whole.
  void end_stack(pid_t thread);

 private:
  Descriptor file_;
  int stacks_;
  std::set<std::pair<std::string, std::string>> seen_;
  std::map<pid_t, int> asked_;
  int last_number_ = 0;
  pid_t writer_ = 0;
  int writing_ = 0;
};

}  // namespace watchbill::check
