#include "pool/backlog.hpp"

#include <algorithm>

namespace watchbill::pool {

void Lane::add(Span span) {
  pieces_ += span.count;
  if (spans_.empty() || spans_.back().first < span.first) {
    spans_.push_back(std::move(span));
  } else {
    const auto place = std::ranges::lower_bound(spans_, span.first, {}, &Span::first);
    spans_.insert(place, std::move(span));
  }
}

Span Lane::take(std::uint64_t most) {
  Span& front = spans_.front();
  const std::uint64_t count = std::min(most, front.count);
  Span taken = front.part(front.first, front.first + count);
  front.first += count;
  front.count -= count;
  pieces_ -= count;
  trim();
  return taken;
}

bool Lane::remove(PieceId piece) {
  const auto found = std::ranges::lower_bound(spans_, piece, {}, &Span::first);
  if (found == spans_.end() || found->first != piece || found->count != 1) return false;
  *found = {.first = piece};
  --pieces_;
  trim();
  return true;
}

std::uint64_t Lane::ready() const {
  if (spans_.empty()) return 0;
  const Group& group = front().group();
  const PieceId wanted = group.wanted;
  if (wanted == no_reader) return front().count;
  const PieceId ahead = front().first - std::min(front().first, wanted);
  return ahead < group.lead ? std::min(front().count, group.lead - ahead) : 0;
}

void Lane::trim() {
  while (!spans_.empty() && spans_.front().count == 0) spans_.pop_front();
}

void Backlog::add(Span span) {
  const Group& group = span.group();
  if (!group.withdrawn) lanes_[{group.is_map() ? group.id : 0, group.needs}].add(std::move(span));
}

bool Backlog::remove(PieceId piece) {
  return std::ranges::any_of(lanes_, [&](auto& entry) { return entry.second.remove(piece); });
}

void Backlog::withdraw(const Group& map) { lanes_.erase({map.id, map.needs}); }

std::vector<Lane*> Backlog::ready_lanes() {
  std::erase_if(lanes_, [](const auto& entry) { return entry.second.pieces() == 0; });
  std::vector<Lane*> ready;
  for (auto& [key, lane] : lanes_) {
    if (lane.ready() > 0) ready.push_back(&lane);
  }
  std::ranges::sort(ready, {}, [](const Lane* lane) { return lane->front().batch->turn; });
  return ready;
}

std::vector<Span> Backlog::take_all() {
  std::vector<Span> spans;
  for (auto& [key, lane] : std::exchange(lanes_, {})) {
    while (lane.pieces() > 0) spans.push_back(lane.take(lane.pieces()));
  }
  return spans;
}

bool Backlog::empty() const {
  return std::ranges::all_of(lanes_, [](const auto& entry) { return entry.second.pieces() == 0; });
}

}  // namespace watchbill::pool
