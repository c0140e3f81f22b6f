// The observer of this process: loading the library, giving it a journal, and reading that back.
//
// What a process reads goes to memory that it shares with all that it starts on its node. What it
// makes also goes to a file in the step's directory, as does everything from other nodes.
#pragma once

#include <list>
#include <optional>
#include <string>
#include <string_view>

#include "base/descriptor.hpp"
#include "base/files.hpp"
#include "preload/protocol.hpp"

namespace watchbill::observe {

// In this process's place, runs a program that reports to the journal named in the environment.
// Returns only if that fails, as execvp does.
int exec_observed(const Path& package, char* const* words);

// Not safe for several threads at once, apart from `pause` and `note`.
class Observer {
 public:
  // `package` is the directory that holds the library.
  explicit Observer(const Path& package);

  // Gives this process a journal of its own. `setting` is for `directory_variable`; without one,
  // the process goes on reporting to the step that it is part of, if any. With `forwards`, all
  // entries are passed on to the journal's file, for a step's process to read.
  void start(const std::optional<std::string>& setting, bool forwards);
  void stop();
  [[nodiscard]] bool is_started() const;  // by this very process

  bool pause(bool paused) const { return controls_.pause(paused); }
  void note(std::string_view text) const { controls_.note(text.data(), text.size()); }
  void replay(std::string_view entries) const {
    controls_.append(entries.data(), entries.size(), false);
  }

  // A span holds all entries made between its beginning and its end. Spans may overlap.
  struct Span {
    std::string entries;
    bool overflowed = false;  // some found no room, and are only in the file
    bool lost = false;        // a writer died in the middle of one, which hides those after it
  };
  using SpanId = std::list<Span>::iterator;
  SpanId begin_span();
  Span end_span(SpanId span);

  // Moves what is in memory to the open spans and, if it `forwards`, to the file.
  void collect() {
    if (memory_ != nullptr && memory_->end.load(std::memory_order_relaxed) != 0) collect_some();
  }

 private:
  void collect_some();
  void deliver(std::string_view entries);

  const Controls& controls_;
  Memory* memory_ = nullptr;
  Descriptor file_;
  pid_t owner_ = 0;
  bool forwards_ = false;
  std::list<Span> spans_;
};

}  // namespace watchbill::observe
