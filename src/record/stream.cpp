#include "record/stream.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <cstring>

#include "base/refusal.hpp"

namespace watchbill {
namespace {

// Written last in its line, so that a reader can stop before it. No JSON string can hold this text.
constexpr std::string_view spans_key = R"(,"spans":)";

// Calls `take` with each whole event of the kind and the offset of its line, newest first.
void search_backwards(std::string_view text, std::string_view kind,
                      const std::function<bool(const Json&, std::size_t)>& take) {
  const auto quoted = fmt::format("\"{}\"", kind);
  while (!text.empty()) {
    const auto* newline = static_cast<const char*>(memrchr(text.data(), '\n', text.size()));
    const std::size_t start = newline == nullptr ? 0 : newline - text.data() + 1;
    if (const auto line = text.substr(start);
        memmem(line.data(), line.size(), quoted.data(), quoted.size()) != nullptr) {
      const auto event = Json::parse(line, nullptr, false);
      if (part(event, "event") == std::string(kind) && !take(event, start)) return;
    }
    text = text.substr(0, start == 0 ? 0 : start - 1);
  }
}

Json parse_line(std::string_view line, Spans spans) {
  if (spans == Spans::skip && line.starts_with(R"({"event":"pieces")")) {
    if (const auto cut = line.find(spans_key); cut != std::string_view::npos) {
      return Json::parse(std::string(line.substr(0, cut)) + '}', nullptr, false);
    }
  }
  return Json::parse(line, nullptr, false);
}

std::string contents_of_stream(const Path& stream) {
  auto contents = read_file(stream);
  if (!contents) {
    throw Refusal(fmt::format("cannot read {}: {}", stream.string(), std::strerror(errno)),
                  "check the work directory and the suite's name");
  }
  return std::move(*contents);
}

// Hands over the last run that starts before that offset. Returns whether there is one.
bool read_run_begun_before(std::size_t limit, std::string_view text, const Path& stream,
                           Spans spans, const std::function<void(const Json&)>& take) {
  std::optional<std::size_t> start;
  search_backwards(text.substr(0, limit), "run_started", [&](const Json& event, std::size_t at) {
    if (part(event, "version") != stream_version) {
      throw Refusal(fmt::format("{} is not in version {} of watchbill's event format",
                                stream.string(), stream_version),
                    "read it with the program that wrote it, or run the suite again");
    }
    take(event);
    start = at;
    return false;
  });
  if (!start) return false;
  for (auto end = text.find('\n', *start); end != std::string_view::npos;) {
    const auto begin = end + 1;
    end = text.find('\n', begin);
    const auto event = parse_line(text.substr(begin, end - begin), spans);
    if (part(event, "event") == "run_started") break;
    if (event.is_object()) take(event);
  }
  return true;
}

}  // namespace

Path stream_path(const Path& directory, const std::string& suite) {
  return directory / (suite + std::string(stream_suffix));
}

const Json& part(const Json& object, const char* name) {
  static const Json absent;
  const auto found = object.find(name);
  return found == object.end() ? absent : *found;
}

EventWriter::EventWriter(Path path)
    : path_(std::move(path)),
      file_(open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
  if (!file_) {
    throw Refusal(fmt::format("cannot write {}: {}", path_.string(), std::strerror(errno)),
                  "run in a work directory that you can write to");
  }
  // A killed run may have left half a line, which must not swallow our first.
  char last = '\n';
  const auto size = lseek(file_.get(), 0, SEEK_END);
  if (size > 0 && pread(file_.get(), &last, 1, size - 1) == 1 && last != '\n') unwritten_ = "\n";
}

void EventWriter::append(std::string_view kind, Seconds seconds, const Json& fields) {
  unwritten_ += fmt::format(R"({{"event":{},"seconds":{:.6f})", json_text(kind), seconds);
  for (auto entry = fields.begin(); entry != fields.end(); ++entry) {
    if (entry.key() == "event" || entry.key() == "seconds" || entry.key() == "spans") continue;
    unwritten_ += fmt::format(",{}:{}", json_text(entry.key()), json_text(*entry));
  }
  if (const auto& spans = part(fields, "spans"); !spans.is_null()) {
    unwritten_.append(spans_key).append(json_text(spans));
  }
  unwritten_ += "}\n";

  while (!unwritten_.empty()) {
    const auto written = write(file_.get(), unwritten_.data(), unwritten_.size());
    if (written >= 0) {
      unwritten_.erase(0, written);
    } else if (const int code = errno; code != EINTR) {
      throw std::system_error(code, std::generic_category(), "cannot write " + path_.string());
    }
  }
}

void read_last_run(const Path& stream, Spans spans, const std::function<void(const Json&)>& take) {
  const auto text = contents_of_stream(stream);
  if (!read_run_begun_before(text.size(), text, stream, spans, take)) {
    throw Refusal(fmt::format("{} holds no run", stream.string()),
                  "if a run is just starting, try again in a moment");
  }
}

bool read_last_working_run(const Path& stream, Spans spans,
                           const std::function<void(const Json&)>& take) {
  const auto text = contents_of_stream(stream);
  std::size_t last_start = 0;
  search_backwards(text, "step_started", [&](const Json&, std::size_t offset) {
    last_start = offset;
    return false;
  });
  return read_run_begun_before(last_start, text, stream, spans, take);
}

void read_backwards(const Path& stream, std::string_view kind,
                    const std::function<bool(const Json&)>& take) {
  search_backwards(read_file(stream).value_or(""), kind,
                   [&](const Json& event, std::size_t) { return take(event); });
}

}  // namespace watchbill
