// A driver's side of the stream to one worker: bundles become records, and records become news.
#pragma once

#include <unordered_map>

#include "pool/dispatcher.hpp"
#include "pool/stream.hpp"

namespace watchbill::pool {

struct Measured {
  std::shared_ptr<Group> group;
  Took took;
};
struct HandedBack {
  std::uint64_t begun;
  bool tainted;
};
using News = std::variant<Answers, Measured, HandedBack>;

// Nothing here waits.
class Connection {
 public:
  Connection(Descriptor socket, bool tunnelled)
      : socket_(std::move(socket)), tunnelled_(tunnelled) {}

  void add(const SendBundle& bundle, const std::string& grant);
  bool write() { return outflow_.write(socket_.get()); }
  [[nodiscard]] bool has_unwritten() const { return !outflow_.empty(); }

  // Reads once. Throws BadRecord.
  Inflow::Read read(std::vector<News>& news);
  [[nodiscard]] bool is_mid_record() { return !inflow_.unread().empty(); }
  // The answers that a dead worker left in its outbox.
  void salvage(std::vector<News>& news);

  [[nodiscard]] int descriptor() const { return socket_.get(); }
  std::uint64_t take_bytes_moved() { return std::exchange(bytes_moved_, 0); }

 private:
  void define(const std::shared_ptr<Group>& group);
  void add_arguments(const Span& span);
  void parse(std::string_view& stream, const std::shared_ptr<void>& owner, std::vector<News>& news);
  void parse_answers(Record record, const char* start, std::string_view& stream,
                     const std::shared_ptr<void>& owner, std::vector<News>& news);

  Descriptor socket_;
  bool tunnelled_;
  Outflow outflow_;
  std::unordered_map<GroupId, std::shared_ptr<Group>> defined_;
  Inflow inflow_;
  Descriptor outbox_;
  AnswersHeader next_{};
  std::uint64_t answers_ = 0;
  std::uint64_t bytes_moved_ = 0;
};

}  // namespace watchbill::pool
