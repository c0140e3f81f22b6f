// Where a worker gathers its answers until they are sent. It is a memory file that the driver, or
// its relay, has mapped too, so the answers of a worker that dies are not lost with it.
//
// One thread at a time may put and flush. Any other may call `send_gathered` or `send_now`
// meanwhile.
#pragma once

#include <atomic>
#include <mutex>

#include "pool/stream.hpp"

namespace watchbill::pool {

class Outbox {
 public:
  explicit Outbox(int socket);
  Outbox(const Outbox&) = delete;
  Outbox& operator=(const Outbox&) = delete;
  ~Outbox();

  // Whether `put` would return without sending, and so without waiting.
  [[nodiscard]] bool has_room(const Packed& answer) const {
    return !answer.attachment && size_ + answer.record.size() + spare <= capacity;
  }

  void put(PieceId piece, const Packed& answer) {
    if (!has_room(answer)) return send_directly(piece, answer);
    if (piece != expected_) address(piece);
    gather(answer.record);
    expected_ = piece + 1;
    ++answers_;
  }
  // Needs no more than the spare room that follows each answer.
  void put(const Took& took);
  void flush();

  void send_gathered();
  void send_now(Kind kind, std::string_view body);

  // Another process's outbox, which stays in view without its descriptor. Empty if that is not
  // valid.
  static Block view(int descriptor);
  // The records that a dead worker had gathered since it last flushed. Some may have been sent.
  static Block remains(const Block& view);

 private:
  static constexpr std::size_t capacity = std::size_t{60} << 10;
  static constexpr std::size_t spare = 64;
  struct Page {
    std::atomic<std::uint64_t> size;
    char records[capacity];
  };

  void gather(std::string_view record) {
    std::memcpy(page_->records + size_, record.data(), record.size());
    size_ += record.size();
    page_->size.store(size_, std::memory_order_release);
  }
  void address(PieceId piece);
  void send_directly(PieceId piece, const Packed& answer);
  void send_unsent();

  int socket_;
  Page* page_;
  std::size_t size_ = 0;
  PieceId expected_ = 0;
  std::uint64_t answers_ = 0;
  std::mutex sending_;
  std::size_t sent_ = 0;
};

}  // namespace watchbill::pool
