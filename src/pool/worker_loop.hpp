// A worker's side of the stream: takes pieces in the order that they were sent,
// notes each on the StatusBlock before it begins, and sends back the answers.
//
// A watchdog thread, which never needs the interpreter, sends the answers that are waiting behind a
// slow piece and hands back the pieces that are waiting behind it. It sleeps while there are none.
#pragma once

#include <condition_variable>
#include <thread>

#include "base/units.hpp"
#include "pool/outbox.hpp"
#include "pool/polling.hpp"
#include "wire/status_block.hpp"

namespace watchbill::pool {

struct Piece {
  PieceId id = 0;
  GroupId group = 0;
  DefinitionId state = 0;
  bool brief = false;
  Record arguments{};
  std::shared_ptr<void> owner;  // of the arguments
  std::string grant;            // JSON, if it may use more than the worker's own share
};

// Runs pieces on one thread.
class Runner {
 public:
  virtual ~Runner() = default;
  virtual void define(DefinitionId id, std::string_view bytes) = 0;
  virtual void forget(DefinitionId id) = 0;
  // Appends a value or a `raised` record. Returns false if no other piece should run here.
  virtual bool run(const Piece& piece, Packed& answer) = 0;
  // Called before the thread may wait, so that it holds no lock meanwhile.
  virtual void rest() = 0;
};

class WorkerLoop {
 public:
  WorkerLoop(Descriptor socket, StatusBlock& status_block, int threads);
  ~WorkerLoop();

  // Each of the worker's threads calls this with its own number. Returns when the driver hangs up.
  void serve(int thread, Runner& runner);

 private:
  struct ThreadState;
  bool take(ThreadState& state);
  void obey(const Record& record, ThreadState& state);
  bool begin(ThreadState& state);
  void send_answers(ThreadState& state);
  void report_time(ThreadState& state);
  bool read_more();
  void hand_back(Kind how);
  void run_watchdog();

  // In `claims_`, beside the count of pieces begun: no more may begin.
  static constexpr std::uint64_t closed = std::uint64_t{1} << 63;

  Descriptor socket_;
  StatusBlock& status_block_;
  const bool threaded_;

  std::mutex taking_;  // these two are locked only if `threaded_`
  std::mutex answering_;
  Inflow inflow_;
  PiecesHeader next_{};
  std::string grant_;
  Polling polling_;
  bool worth_polling_ = false;
  Outbox outbox_;

  std::atomic<std::uint64_t> claims_ = 0;
  std::atomic<bool> tainted_ = false;
  std::atomic<std::uint64_t> reads_ = 0;
  std::atomic<bool> reading_ = false;

  std::mutex watchdog_mutex_;
  std::condition_variable watchdog_bell_;
  std::atomic<bool> dozing_ = true;
  bool stopping_ = false;
  std::thread watchdog_;
};

}  // namespace watchbill::pool
