#include "pool/work.hpp"

namespace watchbill::pool {

std::string Naming::label(PieceId piece) const {
  if (first_item != 0) return name + "[" + std::to_string(piece - first_item) + "]";
  return numbered ? name + "#" + std::to_string(piece) : name;
}

std::string_view Span::arguments() const {
  const std::string_view records = batch->arguments.record;
  const auto offset = [&](PieceId piece) {
    const std::size_t position = piece - batch->first;
    if (position == 0) return std::size_t{0};
    return position == batch->count() ? records.size() : batch->starts[position - 1];
  };
  return records.substr(offset(first), offset(end()) - offset(first));
}

bool Span::has_attachment() const {
  return batch->arguments.attachment && end() == batch->first + batch->count();
}

Span whole(Batch batch) {
  struct Counted : Batch {
    explicit Counted(Batch&& batch) : Batch(std::move(batch)) { count_as_user(1); }
    ~Counted() { count_as_user(-1); }
    void count_as_user(int change) const {
      group->users += change;
      if (state) state->users += change;
    }
  };
  const PieceId first = batch.first;
  const std::uint64_t count = batch.count();
  return {std::make_shared<Counted>(std::move(batch)), first, count};
}

}  // namespace watchbill::pool
