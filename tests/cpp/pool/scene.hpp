// A dispatcher with made-up work, whose orders and outcomes are read as short lines of text.
#pragma once

#include <fmt/format.h>

#include "pool/dispatcher.hpp"

namespace watchbill::pool {

using Lines = std::vector<std::string>;

inline std::shared_ptr<Group> make_group(std::optional<Seconds> pace = {}, Needs needs = {}) {
  static GroupId last = 0;
  auto group = std::make_shared<Group>();
  group->id = ++last;
  group->naming.name = "f";
  group->needs = std::move(needs);
  group->pace = pace;
  return group;
}

// Pieces whose arguments are their own ids.
inline Span make_pieces(std::shared_ptr<Group> group, PieceId first, std::uint64_t count) {
  Batch batch{std::move(group), first};
  for (PieceId piece = first; piece < first + count; ++piece) {
    if (piece > first) batch.starts.push_back(batch.arguments.record.size());
    append_record(batch.arguments.record, Kind::integer, bytes_of(piece));
  }
  return whole(std::move(batch));
}

inline std::string range_text(PieceId first, std::uint64_t count) {
  return count == 1 ? fmt::format("{}", first) : fmt::format("{}-{}", first, first + count - 1);
}

struct Scene {
  // One worker on each node named, numbered from 1.
  explicit Scene(const Lines& nodes, std::uint64_t most_pieces = Terms{}.most_pieces)
      : dispatcher({static_cast<int>(nodes.size()), 1, most_pieces}) {
    for (const auto& node : nodes) join(node);
  }

  void join(const std::string& node, int gpus = 0) {
    dispatcher.join({WorkerId{++workers}, node, 1, 100, gpus});
  }
  Lines submit(const std::shared_ptr<Group>& group, std::uint64_t count = 1) {
    dispatcher.submit(make_pieces(group, std::exchange(next, next + count), count));
    return orders();
  }
  Lines answer(std::uint64_t worker, PieceId first, std::uint64_t count = 1) {
    dispatcher.answered(WorkerId{worker}, {first, count});
    return orders();
  }
  Lines lose(std::uint64_t worker, std::optional<std::uint64_t> begun,
             std::vector<PieceId> running = {}) {
    dispatcher.lose(WorkerId{worker}, {"signal", "", begun, std::move(running)});
    return orders();
  }
  Lines wait(Seconds seconds) {
    now += seconds;
    return orders();
  }

  Lines orders() {
    Lines lines;
    for (const Order& order : dispatcher.decide(now)) {
      lines.push_back(std::visit([](const auto& each) { return text(each); }, order));
    }
    return lines;
  }

  Lines failures() {
    Lines lines;
    for (const auto& [answers, failure] : dispatcher.take_settled()) {
      if (!failure) continue;
      lines.push_back(range_text(answers.first, answers.count) + " " + failure->cause +
                      (failure->culprit.empty() ? "" : " by " + failure->culprit));
    }
    return lines;
  }

  static std::string text(const SendBundle& bundle) {
    std::string line = fmt::format("w{}", static_cast<int>(bundle.worker));
    for (const WorkerId lender : bundle.lenders)
      line += fmt::format("+w{}", static_cast<int>(lender));
    line += bundle.resume ? " resumes with" : " gets";
    for (const Span& span : bundle.spans) line += " " + range_text(span.first, span.count);
    return line;
  }
  static std::string text(const KillWorker& kill) {
    return fmt::format("kill w{}: {}", static_cast<int>(kill.worker), kill.cause);
  }
  static std::string text(const ReturnWorker& order) {
    return fmt::format("{} w{}", order.replace ? "replace" : "return",
                       static_cast<int>(order.worker));
  }
  static std::string text(const Demand& demand) { return fmt::format("demand {}", demand.workers); }
  static std::string text(const Stuck& order) { return order.stuck ? "stuck" : "not stuck"; }

  Dispatcher dispatcher;
  Seconds now = 0;
  std::uint64_t workers = 0;
  PieceId next = 1;
};

}  // namespace watchbill::pool
