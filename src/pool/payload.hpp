// A payload is a pickle with its out-of-band buffers. A large one is written once, to a memory file
// that the receiver maps, and that is copied if the receiver is on another node. A small one goes
// in the stream.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/descriptor.hpp"

namespace watchbill::pool {

inline constexpr std::size_t large_payload = std::size_t{512} << 10;
inline constexpr std::size_t buffer_alignment = 64;  // from the start of a payload

// Bytes, and whatever keeps them alive.
struct Block {
  std::shared_ptr<void> owner;
  std::string_view bytes;
};

Block copy_of(std::string_view bytes);

// A payload's memory file. A process holds only so many, to stay clear of its limit on open files.
class Attachment {
 public:
  // Null if there are too many already.
  static std::shared_ptr<Attachment> make(std::size_t size);
  Attachment(Descriptor file, std::size_t size);
  Attachment(const Attachment&) = delete;
  Attachment& operator=(const Attachment&) = delete;
  ~Attachment();

  [[nodiscard]] int descriptor() const { return file_.get(); }
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  Descriptor file_;
  std::size_t size_;
};

// One value, ready to send: its record, and the file that goes with it if it is `attached`.
struct Packed {
  std::string record;
  std::shared_ptr<Attachment> attachment;
};

struct PayloadParts {
  std::vector<std::string_view> pickle;  // joined end to end; always one part on unpacking
  std::vector<std::string_view> buffers;
};

// Appends the payload's record. Throws Refusal if it is over the limit.
void pack_payload(const PayloadParts& parts, Packed& packed);
PayloadParts unpack_payload(std::string_view payload);

// A whole file, writable and private: a piece that changes its arguments does not change them for
// its next attempt. Empty if the descriptor is not valid.
Block map_privately(int descriptor);

}  // namespace watchbill::pool
