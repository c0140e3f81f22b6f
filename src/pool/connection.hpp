// A driver's side of one stream: bundles become records, and records become news. The stream leads
// either to one worker, or to a relay and so to all of the workers on a node.
#pragma once

#include "pool/dispatcher.hpp"

namespace watchbill::pool {

struct Measured {
  std::shared_ptr<Group> group;
  Took took;
};
struct HandedBack {
  std::uint64_t begun;
  bool tainted;
};
// Nothing more will be heard from the worker.
struct Ended {};

struct News {
  WorkerId worker;
  std::variant<Answers, Measured, HandedBack, Ended> what;
};

// Nothing here waits.
class Connection {
 public:
  Connection(Descriptor socket, bool relayed) : socket_(std::move(socket)), relayed_(relayed) {}

  void join(WorkerId worker, const std::string& contact);
  void add(const SendBundle& bundle, const std::string& grant);
  // The worker's last answers come first, and then its end. From a relay they come later.
  void hang_up(WorkerId worker, std::vector<News>& news);
  // Ends every worker that is left.
  void close(std::vector<News>& news);

  bool write() { return outflow_.write(socket_.get()); }
  [[nodiscard]] bool has_unwritten() const { return !outflow_.empty(); }
  // Reads once. A stream that makes no sense counts as ended.
  Inflow::Read read(std::vector<News>& news);
  [[nodiscard]] bool is_mid_record() { return !inflow_.unread().empty(); }

  [[nodiscard]] int descriptor() const { return socket_.get(); }
  // Whether it led to one worker, and that has ended.
  [[nodiscard]] bool is_spent() const { return !relayed_ && speakers_.empty(); }
  std::uint64_t take_bytes_moved() { return std::exchange(bytes_moved_, 0); }

 private:
  struct Speaker {
    WorkerId worker;
    AnswersHeader next{};
    std::uint64_t answers = 0;
  };

  void add_arguments(const Span& span);
  void parse(Block& stream, std::vector<News>& news);
  void parse_answers(Record record, const char* start, Block& stream, std::vector<News>& news);
  void end(Speaker& speaker, Block remains, std::vector<News>& news);
  Speaker& speaker();

  Descriptor socket_;
  bool relayed_;
  Outflow outflow_;
  Definitions definitions_;
  Inflow inflow_;
  Block outbox_;  // of a worker that is not behind a relay
  std::unordered_map<WorkerId, Speaker> speakers_;
  Speaker* speaker_ = nullptr;  // whose records these are
  std::uint64_t bytes_moved_ = 0;
};

}  // namespace watchbill::pool
