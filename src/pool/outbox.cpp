#include "pool/outbox.hpp"

#include <sys/mman.h>

#include <cstddef>

namespace watchbill::pool {
namespace {

std::string record_of(Kind kind, std::string_view body = {}) {
  std::string record;
  append_record(record, kind, body);
  return record;
}

}  // namespace

Outbox::Outbox(int socket, bool tunnelled) : socket_(socket), tunnelled_(tunnelled) {
  const Descriptor file = memory_file("watchbill-outbox");
  checked(ftruncate(file.get(), sizeof(Page)), "sizing a worker's outbox");
  void* const page = mmap(nullptr, sizeof(Page), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  checked(page == MAP_FAILED ? -1 : 0, "mapping a worker's outbox");
  page_ = static_cast<Page*>(page);
  if (!tunnelled) send_all(socket_, record_of(Kind::outbox), file.get());
}

Outbox::~Outbox() { munmap(page_, sizeof(Page)); }

void Outbox::put(const Took& took) { gather(record_of(Kind::took, bytes_of(took))); }

void Outbox::address(PieceId piece) {
  gather(record_of(Kind::answers, bytes_of(AnswersHeader{piece, answers_})));
}

void Outbox::flush() {
  if (size_ == 0) return;
  const std::scoped_lock lock(sending_);
  send_unsent();
  page_->size = size_ = sent_ = 0;
  expected_ = 0;  // so that the page always says whose answers it holds
}

void Outbox::send_gathered() {
  const std::scoped_lock lock(sending_);
  send_unsent();
}

void Outbox::send_now(Kind kind, std::string_view body) {
  const std::scoped_lock lock(sending_);
  send_unsent();
  send_all(socket_, record_of(kind, body));
}

void Outbox::send_directly(PieceId piece, const Packed& answer) {
  flush();
  if (has_room(answer)) return put(piece, answer);
  const std::scoped_lock lock(sending_);
  send_all(socket_, record_of(Kind::answers, bytes_of(AnswersHeader{piece, answers_++})));
  const int file = answer.attachment ? answer.attachment->descriptor() : -1;
  if (file >= 0 && tunnelled_) {
    const Block payload = map_privately(file);
    std::string head;
    append_head(head, Kind::payload, payload.bytes.size());
    send_all(socket_, head);
    send_all(socket_, payload.bytes);
  } else {
    send_all(socket_, answer.record, file);
  }
}

// A failure to send means that the driver is gone, which the next read will show.
void Outbox::send_unsent() {
  const std::size_t size = page_->size.load(std::memory_order_acquire);
  send_all(socket_, {page_->records + sent_, size - sent_});
  sent_ = size;
}

Block Outbox::remains(int descriptor) {
  Block block = map_privately(descriptor);
  if (block.bytes.size() != sizeof(Page)) return {};
  block.bytes = block.bytes.substr(offsetof(Page, records), read_as<std::uint64_t>(block.bytes));
  return block;
}

}  // namespace watchbill::pool
