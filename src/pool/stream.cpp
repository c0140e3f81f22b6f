#include "pool/stream.hpp"

#include <sys/socket.h>

#include <algorithm>

#include "base/huge_pages.hpp"

namespace watchbill::pool {
namespace {

constexpr std::size_t usual_buffer = std::size_t{96} << 10;
constexpr std::size_t smallest_mapped_buffer = std::size_t{16} << 20;
constexpr std::size_t largest_copy = std::size_t{64} << 10;

// For records of `size` bytes in all. If that is one long record, its body is aligned.
Block room_for(std::size_t size) {
  constexpr std::size_t lead = buffer_alignment - long_head;
  constexpr std::align_val_t alignment{buffer_alignment};
  Mapping memory = size >= smallest_mapped_buffer ? map_aligned(-1, lead + size) : nullptr;
  if (!memory) {
    memory.reset(::operator new(lead + size, alignment),
                 [](void* start) { ::operator delete(start, alignment); });
  }
  return {memory, {static_cast<const char*>(memory.get()) + lead, size}};
}

}  // namespace

void Inflow::make_room() {
  const std::string_view bytes = unread_.bytes;
  const std::size_t length = record_length(bytes);
  if (room_ > 0 && bytes.size() + room_ >= length) return;
  const std::size_t size = std::max(usual_buffer, length);
  Block buffer = room_for(size);
  std::ranges::copy(bytes, const_cast<char*>(buffer.bytes.data()));
  room_ = size - bytes.size();
  unread_ = {std::move(buffer.owner), buffer.bytes.substr(0, bytes.size())};
}

Inflow::Read Inflow::read(int socket, bool wait) {
  make_room();
  std::string_view& bytes = unread_.bytes;
  std::optional<Descriptor> descriptor;
  auto* const unused = const_cast<char*>(bytes.data() + bytes.size());
  const auto size = receive_some(socket, unused, room_, descriptor, wait ? 0 : MSG_DONTWAIT);
  if (size <= 0) return size < 0 && errno == EAGAIN ? Read::nothing : Read::ended;
  if (descriptor) descriptors_.push_back(std::move(*descriptor));
  bytes = {bytes.data(), bytes.size() + size};
  room_ -= size;
  return Read::some;
}

Descriptor Inflow::take_descriptor() {
  if (descriptors_.empty()) throw BadRecord("a record came without its descriptor");
  Descriptor descriptor = std::move(descriptors_.front());
  descriptors_.pop_front();
  return descriptor;
}

std::string& Outflow::tail() {
  if (parts_.empty() || parts_.back().borrowed.owner || sent_ > 0) parts_.emplace_back();
  return parts_.back().copied;
}

void Outflow::add(Block block) {
  if (block.bytes.size() <= largest_copy) {
    tail().append(block.bytes);
  } else {
    parts_.push_back({.borrowed = std::move(block)});
  }
}

void Outflow::attach(std::shared_ptr<Attachment> attachment) {
  parts_.push_back({.attachment = std::move(attachment)});
  append_record(parts_.back().copied, Kind::attached);
}

bool Outflow::write(int socket) {
  while (!parts_.empty()) {
    Part& part = parts_.front();
    const std::string_view bytes = part.borrowed.owner ? part.borrowed.bytes : part.copied;
    if (sent_ < bytes.size()) {
      const int descriptor = part.attachment ? part.attachment->descriptor() : -1;
      const auto sent = send_some(socket, bytes.substr(sent_), descriptor, MSG_DONTWAIT);
      // ETOOMANYREFS passes as other workers take the descriptors that are on their way to them.
      if (sent < 0) return errno == EAGAIN || errno == ETOOMANYREFS;
      part.attachment.reset();
      sent_ += sent;
      if (sent_ < bytes.size()) return true;
    }
    parts_.pop_front();
    sent_ = 0;
  }
  return true;
}

}  // namespace watchbill::pool
