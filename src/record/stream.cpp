#include "record/stream.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "base/refusal.hpp"

namespace watchbill {
namespace {

// Written last in its line, so that a reader can stop before it. No JSON string can hold this text.
constexpr std::string_view spans_key = R"(,"spans":)";

// A field without a copy; null if it is absent.
const Json& part(const Json& object, const char* name) {
  static const Json absent;
  const auto found = object.find(name);
  return found == object.end() ? absent : *found;
}

// Calls `take` with each whole event of the kind and the offset of its line, newest first.
void search_backwards(std::string_view text, std::string_view kind,
                      const std::function<bool(Json, std::size_t)>& take) {
  const auto quoted = fmt::format("\"{}\"", kind);
  while (!text.empty()) {
    const auto* newline = static_cast<const char*>(memrchr(text.data(), '\n', text.size()));
    const std::size_t start = newline == nullptr ? 0 : newline - text.data() + 1;
    if (const auto line = text.substr(start);
        memmem(line.data(), line.size(), quoted.data(), quoted.size()) != nullptr) {
      auto event = Json::parse(line, nullptr, false);
      if (part(event, "event") == std::string(kind) && !take(std::move(event), start)) return;
    }
    text = text.substr(0, start == 0 ? 0 : start - 1);
  }
}

Json parse_line(std::string_view line, Spans spans) {
  if (spans == Spans::skip && line.starts_with(R"({"event":"pieces")")) {
    if (const auto cut = line.find(spans_key); cut != std::string_view::npos) {
      auto totals = Json::parse(std::string(line.substr(0, cut)) + '}', nullptr, false);
      if (totals.is_object()) totals.erase("durations");
      return totals;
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
                           Spans spans, const TakeEvent& take) {
  std::optional<std::size_t> start;
  const auto begin_run = [&](Json line, std::size_t at) {
    const Json seconds = std::move(line["seconds"]);
    const auto event = events::read(std::move(line));
    const auto& opening = std::get<events::RunStarted>(event);
    if (opening.version != stream_version) {
      throw Refusal(fmt::format("{} is not in version {} of watchbill's event format",
                                stream.string(), stream_version),
                    "read it with the program that wrote it, or run the suite again");
    }
    if (!seconds.is_number() ||
        std::ranges::count(opening.steps, "", &events::ListedStep::path) > 0) {
      throw Refusal(fmt::format("{} is damaged: its run_started cannot be read", stream.string()),
                    "run the suite again");
    }
    take(seconds, event);
    start = at;
    return false;
  };
  search_backwards(text.substr(0, limit), events::RunStarted::kind, begin_run);
  if (!start) return false;
  for (auto end = text.find('\n', *start); end != std::string_view::npos;) {
    const auto begin = end + 1;
    end = text.find('\n', begin);
    auto line = parse_line(text.substr(begin, end - begin), spans);
    if (!part(line, "seconds").is_number()) continue;
    const Seconds seconds = part(line, "seconds");
    const auto event = events::read(std::move(line));
    if (events::is<events::RunStarted>(event)) break;
    take(seconds, event);
  }
  return true;
}

}  // namespace

Path stream_path(const Path& directory, const std::string& suite) {
  return directory / (suite + std::string(stream_suffix));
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

void EventWriter::append(Seconds seconds, const events::Any& event) {
  const auto [kind, fields] = std::visit(
      [](const auto& each) { return std::pair<const char*, Json>(each.kind, each); }, event);
  unwritten_ += fmt::format(R"({{"event":"{}","seconds":{:.6f})", kind, seconds);
  for (const auto& [name, value] : fields.items()) {
    if (name != "spans") unwritten_ += fmt::format(R"(,"{}":{})", name, json_text(value));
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

void read_last_run(const Path& stream, Spans spans, const TakeEvent& take) {
  const auto text = contents_of_stream(stream);
  if (!read_run_begun_before(text.size(), text, stream, spans, take)) {
    throw Refusal(fmt::format("{} holds no run", stream.string()),
                  "if a run is just starting, try again in a moment");
  }
}

bool read_last_working_run(const Path& stream, Spans spans, const TakeEvent& take) {
  const auto text = contents_of_stream(stream);
  std::size_t last_start = 0;
  search_backwards(text, events::StepStarted::kind, [&](const Json&, std::size_t offset) {
    last_start = offset;
    return false;
  });
  return read_run_begun_before(last_start, text, stream, spans, take);
}

void read_backwards(const Path& stream, std::string_view kind,
                    const std::function<bool(const events::Any&)>& take) {
  search_backwards(read_file(stream).value_or(""), kind,
                   [&](Json line, std::size_t) { return take(events::read(std::move(line))); });
}

}  // namespace watchbill
