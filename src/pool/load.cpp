#include "pool/load.hpp"

#include <algorithm>

namespace watchbill::pool {
namespace {

auto holds(PieceId piece) {
  return [piece](const Sent& sent) { return sent.span.first <= piece && piece < sent.span.end(); };
}

}  // namespace

void Load::add(Span span, Seconds now, Seconds expected_each) {
  const auto each = static_cast<std::int64_t>(expected_each * 1e9);
  const std::uint64_t count = span.count;
  sent_.push_back({std::move(span), given_, now, each});
  given_ += count;
  pieces_ += count;
  nanoseconds_ += each * static_cast<std::int64_t>(count);
}

Sent* Load::find(PieceId piece) {
  const auto found = std::ranges::find_if(sent_, holds(piece));
  return found == sent_.end() ? nullptr : &*found;
}

Sent Load::take(PieceId first, PieceId end) {
  auto found = std::ranges::find_if(sent_, holds(first));
  if (found == sent_.end()) throw BadRecord("a worker answered a piece that it was not sent");
  Sent all = std::move(*found);
  found = sent_.erase(found);
  end = std::min(end, all.span.end());
  if (end < all.span.end()) found = sent_.insert(found, all.part(end, all.span.end()));
  if (first > all.span.first) sent_.insert(found, all.part(all.span.first, first));
  if (end - first < all.span.count) all = all.part(first, end);
  deduct(all);
  return all;
}

std::vector<Sent> Load::take_after(std::uint64_t begun) {
  std::vector<Sent> taken;
  while (!sent_.empty() && sent_.back().earlier + sent_.back().span.count > begun) {
    Sent& last = sent_.back();
    const std::uint64_t kept = begun > last.earlier ? begun - last.earlier : 0;
    taken.push_back(last.part(last.span.first + kept, last.span.end()));
    deduct(taken.back());
    last.span.count = kept;
    if (kept == 0) sent_.pop_back();
  }
  given_ = std::min(given_, begun);
  return taken;
}

bool Load::runs_only_cancelled(std::uint64_t threads) const {
  const auto running = static_cast<std::ptrdiff_t>(std::min<std::uint64_t>(threads, sent_.size()));
  return std::all_of(sent_.begin(), sent_.begin() + running,
                     [](const Sent& sent) { return sent.cancelled; });
}

void Load::cancel(Sent& sent) {
  if (!std::exchange(sent.cancelled, true)) cancelled_ += sent.span.count;
}

void Load::deduct(const Sent& sent) {
  pieces_ -= sent.span.count;
  nanoseconds_ -= sent.nanoseconds * static_cast<std::int64_t>(sent.span.count);
  if (sent.cancelled) cancelled_ -= sent.span.count;
}

}  // namespace watchbill::pool
