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

Outbox::Outbox(int socket) : socket_(socket) {
  const Descriptor file = memory_file("watchbill-outbox");
  checked(ftruncate(file.get(), sizeof(Page)), "sizing a worker's outbox");
  void* const page = mmap(nullptr, sizeof(Page), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  checked(page == MAP_FAILED ? -1 : 0, "mapping a worker's outbox");
  page_ = static_cast<Page*>(page);
  send_all(socket_, record_of(Kind::outbox), file.get());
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
  send_all(socket_, answer.record, answer.attachment ? answer.attachment->descriptor() : -1);
}

// A failure to send means that the driver is gone, which the next read will show.
void Outbox::send_unsent() {
  const std::size_t size = page_->size.load(std::memory_order_acquire);
  send_all(socket_, {page_->records + sent_, size - sent_});
  sent_ = size;
}

Block Outbox::view(int descriptor) {
  void* const page = mmap(nullptr, sizeof(Page), PROT_READ, MAP_SHARED, descriptor, 0);
  if (page == MAP_FAILED) return {};
  return {{page, [](void* start) { munmap(start, sizeof(Page)); }},
          {static_cast<const char*>(page), sizeof(Page)}};
}

// A copy, since a worker that has only lost its socket may go on writing.
Block Outbox::remains(const Block& view) {
  if (!view.owner) return {};
  const auto size = read_as<std::uint64_t>(view.bytes);
  return copy_of(view.bytes.substr(offsetof(Page, records), size));
}

}  // namespace watchbill::pool
