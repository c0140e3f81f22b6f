#include "wire/link.hpp"

#include <sys/socket.h>

#include <array>

#include "wire/descriptor_passing.hpp"

namespace watchbill {

bool Link::send(const Json& message) {
  std::string frame;
  append_frame(frame, message);
  const std::scoped_lock lock(sending_);
  return send_all(socket_.get(), frame);
}

std::optional<Json> Link::next(bool wait) {
  std::array<char, 16384> block;
  while (true) {
    if (auto message = frames_.next()) return message;
    const auto size = TEMP_FAILURE_RETRY(
        recv(socket_.get(), block.data(), block.size(), wait ? 0 : MSG_DONTWAIT));
    if (size <= 0) {
      closed_ = size == 0 || errno != EAGAIN;
      return std::nullopt;
    }
    frames_.feed({block.data(), static_cast<std::size_t>(size)});
  }
}

}  // namespace watchbill
