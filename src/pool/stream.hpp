// Records in and out of a stream socket, with the descriptors that travel beside them.
#pragma once

#include <deque>

#include "pool/payload.hpp"
#include "pool/records.hpp"
#include "wire/descriptor_passing.hpp"

namespace watchbill::pool {

// Bytes that have been read are never moved or overwritten, so a record stays valid for as long as
// someone holds the `owner` that it came with.
class Inflow {
 public:
  enum class Read { some, nothing, ended };
  Read read(int socket, bool wait);

  Block& unread_block() { return unread_; }
  std::string_view& unread() { return unread_.bytes; }
  [[nodiscard]] const std::shared_ptr<void>& owner() const { return unread_.owner; }
  // The descriptor of the record just taken; not valid if this process had no room for it.
  Descriptor take_descriptor();

 private:
  void make_room();

  Block unread_;
  std::size_t room_ = 0;  // after `unread_`
  std::deque<Descriptor> descriptors_;
};

// Sends without ever waiting.
class Outflow {
 public:
  std::string& tail();                                  // to append records to
  void add(Block block);                                // copied only if it is small
  void attach(std::shared_ptr<Attachment> attachment);  // as an `attached` record

  // Sends what the socket will take. Returns false if the other end is gone.
  bool write(int socket);
  [[nodiscard]] bool empty() const { return parts_.empty(); }

 private:
  struct Part {
    std::shared_ptr<Attachment> attachment;
    std::string copied;
    Block borrowed;  // in place of `copied`
  };
  std::deque<Part> parts_;
  std::size_t sent_ = 0;  // of the first part
};

}  // namespace watchbill::pool
