// What a lease's driver adds to the run's record. The other events are in record/events.hpp.
#pragma once

#include <map>
#include <vector>

#include "base/fields.hpp"
#include "base/units.hpp"

namespace watchbill {

// Pieces that one worker ran back to back. There are many, so each is stored as a list.
struct Span {
  std::int64_t worker = 0;
  Seconds start = 0;
  Seconds end = 0;
  std::int64_t count = 0;
  std::string name;

  friend void to_json(Json& list, const Span& span) {
    list = Json::array({span.worker, span.start, span.end, span.count, span.name});
  }
  friend void from_json(const Json& list, Span& span) {
    span = {list.at(0), list.at(1), list.at(2), list.at(3),
            list.at(4).is_string() ? list.at(4).get<std::string>() : ""};
  }
};

namespace events {

struct Pieces {
  static constexpr auto kind = "pieces";
  std::string step;
  std::optional<std::int64_t> submitted, done, failed;  // running totals
  // Under the key k, how many new pieces took from 2^(k/2) to 2^((k+1)/2) seconds.
  std::map<std::string, std::int64_t> durations;
  std::vector<Span> spans;
  FIELDS(Pieces, step, submitted, done, failed, durations, spans)
};

struct PieceFailed {
  static constexpr auto kind = "piece_failed";
  std::string step, piece;
  Nullable<std::string> node;
  std::string cause, error;
  FIELDS(PieceFailed, step, piece, node, cause, error)
};

}  // namespace events

// The driver's message, which the run records.
struct PieceFailure {
  events::PieceFailed event;
  MESSAGE(PieceFailure, event)
};

}  // namespace watchbill
