// A blocking link over a Unix socket, which every forked process has to its resident, and a
// wb.Pool's caller has to its scheduler. Messages are objects with a "type".
#pragma once

#include <mutex>
#include <optional>

#include "base/descriptor.hpp"
#include "wire/frames.hpp"

namespace watchbill {

class Link {
 public:
  explicit Link(Descriptor socket) : socket_(std::move(socket)) {}

  // Any thread may send. Returns false if the other end is gone.
  bool send(const Json& message);

  // One thread at a time may receive. Both return nothing once `closed`; `poll` also does if no
  // whole message has come. To wait beside other descriptors, call `poll` until it returns nothing,
  // then wait for `descriptor` to be readable.
  std::optional<Json> receive() { return next(true); }
  std::optional<Json> poll() { return next(false); }

  // Only once no other thread uses it.
  void close() { socket_.close(); }
  [[nodiscard]] bool closed() const { return closed_; }
  [[nodiscard]] int descriptor() const { return socket_.get(); }

 private:
  std::optional<Json> next(bool wait);

  Descriptor socket_;
  std::mutex sending_;
  FrameReader frames_;
  bool closed_ = false;
};

}  // namespace watchbill
