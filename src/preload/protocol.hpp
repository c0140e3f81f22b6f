// What libwatchbill-observe.so and the core agree on: the journal's entries, the memory that holds
// them, and the calls by which the core controls the library in its own process.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace watchbill::observe {

inline constexpr const char* library_name = "libwatchbill-observe.so";
inline constexpr const char* controls_name = "watchbill_observer";

// "<the time at which the attempt began, in ns>:<the step's directory, with a slash at its end>"
inline constexpr const char* directory_variable = "WATCHBILL_JOURNAL";
// "<a path that opens the memory>:<the name that the memory must have>"
inline constexpr const char* memory_variable = "WATCHBILL_JOURNAL_MEMORY";
inline constexpr const char* file_prefix = ".watchbill-journal.";  // and then the host's name

enum class Kind : char {
  unfinished = 0,  // its writer is still filling it in
  read = 'r',      // a file was opened for reading
  looked = 'k',    // a file's size and time were asked for
  source = 'p',    // as those two, of a .py file, in a process that watches Python code itself
  present = 'e',   // something other than a file is there
  absent = 'a',
  link = 'y',    // a link was read; the second text is its target
  listed = 'l',  // `size` is the time of the listing
  program = 'x',
  started = 's',  // a program has shown that it can be observed
  note = 't',     // text from Python
  // Those below say who made which file. They go straight to the journal's file, to outlast a kill,
  // and `time` is when they happened.
  created = 'C',
  modified = 'M',
  deleted = 'D',
  renamed = 'N',    // to the second text; `size` is 1 if something was there already
  cut_short = 'F',  // a write failed for want of room
  refused = 'G',    // a write through a link was not allowed
};

constexpr bool is_change(Kind kind) { return kind >= Kind::created && kind <= Kind::renamed; }

// Followed by two texts, each with a NUL at its end, and then by padding.
struct Entry {
  std::uint32_t length;  // of all that
  Kind kind;
  bool in_file;  // it is in the journal's file, whether or not it is in memory too
  bool remote;   // its process does not share the memory: it is an MPI rank, for instance
  std::int64_t size;
  std::int64_t time;  // of modification, in ns
};

// Writers in any process reserve room by adding to `end`. The entries follow this heading.
struct Memory {
  static constexpr std::size_t size = std::size_t{64} << 20;
  static constexpr std::size_t room = size - 64;

  std::atomic<std::uint64_t> end;
  std::atomic<std::uint64_t> epoch;  // a process leaves out what it has already noted in an epoch

  char* entries() { return reinterpret_cast<char*>(this) + (size - room); }
};

struct Controls {
  // Leads the calls of every library in this process, now and later, to the observer.
  void (*attach)();
  // Takes the journal's place from the environment again, and its memory from the caller.
  void (*restart)(Memory* memory);
  // For the calling thread. Returns what it was before.
  bool (*pause)(bool paused);
  // Whole entries. Those for the memory go to the file if there is no room.
  void (*append)(const char* entries, std::size_t size, bool to_file);
  void (*note)(const char* text, std::size_t size);
};

}  // namespace watchbill::observe
