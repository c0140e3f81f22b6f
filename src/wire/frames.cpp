#include "wire/frames.hpp"

#include <endian.h>
#include <fmt/format.h>

#include <cstring>

namespace watchbill {
namespace {

using Length = std::uint32_t;

void check_size(std::size_t size) {
  if (size > largest_frame) {
    throw BadFrame(
        fmt::format("a control message of {} bytes is over the limit of {}", size, largest_frame));
  }
}

// Walks a message without building it, since the library's reader recurses with no limit.
struct DepthCheck {
  int depth = 0;
  bool start_object(std::size_t /*size*/) { return ++depth <= deepest_frame; }
  bool start_array(std::size_t /*size*/) { return ++depth <= deepest_frame; }
  bool end_object() { return --depth >= 0; }
  bool end_array() { return --depth >= 0; }
  static bool null() { return true; }
  static bool boolean(bool /*value*/) { return true; }
  static bool number_integer(std::int64_t /*value*/) { return true; }
  static bool number_unsigned(std::uint64_t /*value*/) { return true; }
  static bool number_float(double /*value*/, const std::string& /*text*/) { return true; }
  static bool string(std::string& /*value*/) { return true; }
  static bool binary(Json::binary_t& /*value*/) { return true; }
  static bool key(std::string& /*value*/) { return true; }
  static bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                          const Json::exception& /*error*/) {
    return false;
  }
};

}  // namespace

void append_frame(std::string& stream, const Json& message) {
  std::string body;
  Json::to_msgpack(message, body);
  check_size(body.size());
  const Length length = htole32(body.size());
  stream.append(reinterpret_cast<const char*>(&length), sizeof length).append(body);
}

void FrameReader::feed(std::string_view bytes) {
  bytes_.erase(0, start_).append(bytes);
  start_ = 0;
}

std::optional<Json> FrameReader::next() {
  auto rest = std::string_view(bytes_).substr(start_);
  Length length = 0;
  if (rest.size() < sizeof length) return std::nullopt;
  std::memcpy(&length, rest.data(), sizeof length);
  length = le32toh(length);
  check_size(length);
  if (rest.size() < sizeof length + length) return std::nullopt;
  start_ += sizeof length + length;

  const auto body = rest.substr(sizeof length, length);
  DepthCheck check;
  if (!Json::sax_parse(body, &check, Json::input_format_t::msgpack)) {
    throw BadFrame("a control message is malformed or nested too deeply");
  }
  Json message = Json::from_msgpack(body);
  if (!message.is_object() || !message["type"].is_string()) {
    throw BadFrame("a control message has no type");
  }
  return message;
}

}  // namespace watchbill
