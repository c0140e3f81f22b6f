// Control messages on a byte stream: a four-byte little-endian length, then MessagePack.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "base/json.hpp"

namespace watchbill {

inline constexpr std::size_t largest_frame = std::size_t{64} << 20;
inline constexpr int deepest_frame = 64;

struct BadFrame : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Throws BadFrame if the message is over the limit.
void append_frame(std::string& stream, const Json& message);

class FrameReader {
 public:
  void feed(std::string_view bytes);

  // The next whole message. Throws BadFrame for one past the limits, or that is not an object with
  // a "type".
  std::optional<Json> next();

 private:
  std::string bytes_;
  std::size_t start_ = 0;
};

}  // namespace watchbill
