// The work that a driver hands to its dispatcher, and what becomes of it.
#pragma once

#include <atomic>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/fields.hpp"
#include "base/ids.hpp"
#include "base/units.hpp"
#include "pool/definitions.hpp"

namespace watchbill::pool {

inline constexpr PieceId no_reader = std::numeric_limits<PieceId>::max();
inline constexpr Seconds never = std::numeric_limits<Seconds>::infinity();

// Which workers may run a piece. Groups with equal needs share one queue.
struct Needs {
  std::string node;  // empty: any
  int cores = 0;
  MiB memory = 0;
  int gpus = 0;
  bool alone = false;  // it shares its worker with no other piece, running or waiting
  bool fresh = false;  // it runs in a new fork of a worker that has run nothing itself

  auto operator<=>(const Needs&) const = default;
};

// How a group's pieces are called in errors and logs.
struct Naming {
  std::string name;
  bool numbered = true;    // "name#12", by piece id
  PieceId first_item = 0;  // of a map, whose pieces are "name[0]", "name[1]", ...
  FIELDS(Naming, name, numbered, first_item)

  [[nodiscard]] std::string label(PieceId piece) const;
};

// A function and the options that its pieces run with. Its users are its batches.
struct Group : Definition, std::enable_shared_from_this<Group> {
  Naming naming;
  Needs needs;
  Seconds timeout = never;
  int retries = 0;
  bool may_fail = false;

  // The piece of a map that its reader wants next. Large results are made only so far ahead of it.
  std::atomic<PieceId> wanted = no_reader;

  // The dispatcher's own.
  std::optional<Seconds> pace;     // how long a piece takes, by recent measurement
  std::uint64_t lead = no_reader;  // how far ahead, by the size of recent results
  bool withdrawn = false;

  [[nodiscard]] bool is_map() const { return naming.first_item != 0; }
};

// The arguments of consecutive pieces of one group, a record each.
struct Batch {
  std::shared_ptr<Group> group;
  PieceId first = 0;
  Packed arguments;                   // only the last piece may have an attachment
  std::vector<std::size_t> starts;    // of the second record and those after it
  std::uint64_t turn = 0;             // its place in the order of submission
  std::shared_ptr<Definition> state;  // the driver's, as the pieces are to see it

  [[nodiscard]] std::uint64_t count() const { return starts.size() + 1; }
};

// Consecutive pieces of one batch, all on the same attempt.
struct Span {
  std::shared_ptr<Batch> batch;
  PieceId first = 0;
  std::uint64_t count = 0;
  int failures = 0;
  int bounces = 0;  // how often a worker has died while receiving it

  [[nodiscard]] PieceId end() const { return first + count; }
  [[nodiscard]] Group& group() const { return *batch->group; }
  [[nodiscard]] Span part(PieceId from, PieceId to) const {
    return {batch, from, to - from, failures, bounces};
  }
  [[nodiscard]] std::string_view arguments() const;
  [[nodiscard]] bool has_attachment() const;
};

Span whole(Batch batch);

// What a worker sent back for consecutive pieces.
struct Answers {
  enum class Form { records, attached, raised };  // only `records` holds more than one

  PieceId first = 0;
  std::uint64_t count = 0;
  Form form = Form::records;
  Block block;
};

struct Failure {
  std::shared_ptr<Group> group;
  std::string node;
  std::string cause;     // "raised", "unfit", "broken", or why the worker was lost
  std::string detail;    // "was killed by SIGKILL"
  std::string culprit;   // the piece that a lost worker was running, if these are not it
  bool running = false;  // this piece was running when its worker was lost
};

// The end of consecutive pieces. Every piece that is not cancelled is settled exactly once.
struct Settled {
  Answers answers;
  std::shared_ptr<const Failure> failure;
};

}  // namespace watchbill::pool
