// What a driver and a worker say to each other: a stream of records. Each is a kind (one byte), a
// size (one byte, or 255 and then eight) and that many bytes. Both ends are the same build on one
// kind of machine, so numbers travel as they lie in memory.
#pragma once

#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>

namespace watchbill::pool {

using PieceId = std::uint64_t;       // from 1; the StatusBlock uses 0 for none
using DefinitionId = std::uint64_t;  // from 1
using GroupId = DefinitionId;

inline constexpr std::uint64_t largest_record = std::uint64_t{1} << 40;

enum class Kind : std::uint8_t {
  // Values: the next piece's arguments on the way out, and its result on the way back.
  none,
  truth,
  integer,
  real,
  text,
  tuple,
  marshalled,
  payload,
  attached,  // a payload in a memory file, whose descriptor travels with this record
  // To a worker.
  define,  // see read_define
  forget,  // a DefinitionId
  pieces,  // a PiecesHeader
  grant,   // JSON: what the next piece may use, in place of the worker's own share
  flush,   // a bundle ends here
  resume,  // the driver has seen `handed_back`
  // To a driver.
  outbox,       // carries the descriptor of the worker's Outbox
  answers,      // an AnswersHeader
  raised,       // in place of the next piece's result: its exception
  took,         // a Took
  handed_back,  // how many pieces the worker has begun; it drops all others until `resume`
  tainted,      // the same, but for good: a piece left the process unfit for others
  // Between a driver and a relay.
  worker,   // a WorkerId: the records that follow are to that worker, or from it
  call,     // a WorkerId, then the contact at which the relay is to meet it
  hang_up,  // a WorkerId, which the relay answers with `ended` unless it already has
  ended,    // the worker's stream is over; this holds the records that were left in its outbox
};

constexpr bool is_value(Kind kind) { return kind <= Kind::attached; }

// The values that follow are the arguments of `first` and its successors.
struct PiecesHeader {
  GroupId group;
  DefinitionId state;  // of the driver when they were submitted; 0: none
  PieceId first;
  std::uint64_t brief;  // nonzero if such pieces take less time than a system call or two
};

// The answers that follow are those of `first` and its successors.
struct AnswersHeader {
  PieceId first;
  std::uint64_t earlier;  // how many answers this worker gave before them
};

struct Took {
  GroupId group;
  std::uint64_t pieces;
  double seconds;
};

struct BadRecord : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// False if there is none. Copying one out of an optional would cost a trivial piece a tenth more.
struct Record {
  Kind kind{};
  std::string_view body;

  explicit operator bool() const { return body.data() != nullptr; }
};

inline constexpr std::uint8_t long_size_mark = 255;
inline constexpr std::size_t long_head = 2 + sizeof(std::uint64_t);

template <typename Plain>
std::string_view bytes_of(const Plain& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <typename Plain>
Plain read_as(std::string_view bytes) {
  if (bytes.size() < sizeof(Plain)) throw BadRecord("a record is too short for its kind");
  Plain value;
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

template <typename Plain>
Plain take_as(std::string_view& bytes) {
  const auto value = read_as<Plain>(bytes);
  bytes.remove_prefix(sizeof value);
  return value;
}

inline void append_head(std::string& stream, Kind kind, std::uint64_t size) {
  stream.push_back(static_cast<char>(kind));
  stream.push_back(static_cast<char>(size < long_size_mark ? size : long_size_mark));
  if (size >= long_size_mark) stream.append(bytes_of(size));
}

inline void append_record(std::string& stream, Kind kind, std::string_view body = {}) {
  append_head(stream, kind, body.size());
  stream.append(body);
}

// The length of the first record with its head, or as much as must arrive to tell.
inline std::size_t record_length(std::string_view stream) {
  if (stream.size() < 2) return 2;
  const auto size = static_cast<std::uint8_t>(stream[1]);
  if (size != long_size_mark) return 2 + size;
  if (stream.size() < long_head) return long_head;
  const auto long_size = read_as<std::uint64_t>(stream.substr(2));
  if (long_size > largest_record) throw BadRecord("a record is over the limit of 1 TiB");
  return long_head + long_size;
}

// Takes the first record off the stream, if all of it is there.
inline Record take_record(std::string_view& stream) {
  const std::size_t length = record_length(stream);
  if (length > stream.size()) return {};
  const std::size_t head = static_cast<std::uint8_t>(stream[1]) == long_size_mark ? long_head : 2;
  const char* const start = stream.data();
  stream.remove_prefix(length);
  return {static_cast<Kind>(*start), {start + head, length - head}};
}

// Takes whole records off the stream for as long as they are of a wanted kind, and counts them.
template <typename Wanted>
std::uint64_t skip_records(std::string_view& stream, Wanted is_wanted) {
  std::uint64_t count = 0;
  while (!stream.empty() && is_wanted(static_cast<Kind>(stream[0])) && take_record(stream)) ++count;
  return count;
}

}  // namespace watchbill::pool
