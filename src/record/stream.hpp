// The event stream on disk: one JSON object a line, only ever appended to. A resumed run begins
// with a new run_started. A line that was cut short is passed over.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/descriptor.hpp"
#include "base/files.hpp"
#include "record/events.hpp"

namespace watchbill {

inline constexpr int stream_version = 1;
inline constexpr std::string_view stream_suffix = "_events.jsonl";

Path stream_path(const Path& directory, const std::string& suite);

class EventWriter {
 public:
  // Throws Refusal if the file cannot be opened.
  explicit EventWriter(Path path);

  // Throws std::system_error; what was not written is kept, and goes out with the next event.
  void append(Seconds seconds, const events::Any& event);

 private:
  Path path_;
  Descriptor file_;
  std::string unwritten_;
};

// When each piece ran is most of a long stream, and only the report needs it.
enum class Spans { skip, keep };

using TakeEvent = std::function<void(Seconds, const events::Any&)>;

// Hands over the last run's events in order, from its run_started. Throws Refusal if there is none.
void read_last_run(const Path& stream, Spans spans, const TakeEvent& take);

// The same for the last run that started a step. Returns whether there is one.
bool read_last_working_run(const Path& stream, Spans spans, const TakeEvent& take);

// Hands over the events of one kind from every run, newest first, until `take` returns false.
void read_backwards(const Path& stream, std::string_view kind,
                    const std::function<bool(const events::Any&)>& take);

}  // namespace watchbill
