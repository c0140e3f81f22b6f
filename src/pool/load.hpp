// The pieces that one worker has been sent and has not answered, in the order that it was sent
// them.
#pragma once

#include <deque>

#include "pool/work.hpp"

namespace watchbill::pool {

struct Sent {
  Span span;
  // How many pieces the worker was given before these. It begins them in order, so its count of
  // pieces begun says which of them have run.
  std::uint64_t earlier = 0;
  Seconds at = 0;
  std::int64_t nanoseconds = 0;  // expected of each
  bool cancelled = false;

  [[nodiscard]] Sent part(PieceId from, PieceId to) const {
    return {span.part(from, to), earlier + (from - span.first), at, nanoseconds, cancelled};
  }
};

class Load {
 public:
  void add(Span span, Seconds now, Seconds expected_each);
  Sent* find(PieceId piece);

  // Removes `first` and as many of its successors before `end` as were sent with it. Throws
  // BadRecord if it is not here.
  Sent take(PieceId first, PieceId end);
  // Removes all but the first `begun` pieces that the worker was ever given; the latest first.
  std::vector<Sent> take_after(std::uint64_t begun);

  [[nodiscard]] std::uint64_t pieces() const { return pieces_; }
  // How many it has been sent in all, and has not handed back.
  [[nodiscard]] std::uint64_t given() const { return given_; }
  [[nodiscard]] Seconds expected() const { return static_cast<Seconds>(nanoseconds_) * 1e-9; }
  // Whether the pieces that can be running, on so many threads, have all been cancelled.
  [[nodiscard]] bool runs_only_cancelled(std::uint64_t threads) const;
  [[nodiscard]] bool has_cancelled() const { return cancelled_ > 0; }
  void cancel(Sent& sent);

 private:
  void deduct(const Sent& sent);

  std::deque<Sent> sent_;
  std::uint64_t given_ = 0;
  std::uint64_t pieces_ = 0;
  std::uint64_t cancelled_ = 0;
  std::int64_t nanoseconds_ = 0;
};

}  // namespace watchbill::pool
