// Hands settled pieces to the futures and maps that wait for them. All of it needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <map>
#include <unordered_map>

#include "pool/work.hpp"

namespace watchbill::pool {

// Python knows this as _core.Failure.
struct DeliveredFailure : Failure {
  nanobind::bytes exception;  // as the worker packed it, if the piece raised one
};

class Delivery {
 public:
  void expect(PieceId piece, nanobind::object future) { futures_[piece] = std::move(future); }
  void expect_map(PieceId first, PieceId end, nanobind::object map);
  [[nodiscard]] bool expects(PieceId piece) const { return futures_.contains(piece); }
  // Returns the future, or None.
  nanobind::object forget(PieceId piece);
  void forget_map(PieceId first) { maps_.erase(first); }

  // `on_failure(future or map or None, first, count, failure)` is given a DeliveredFailure, or the
  // exception that unpacking a result raised.
  void deliver(const Settled& settled, nanobind::handle on_failure);

  // Finishes futures for as long as that runs none of the user's callbacks and raises nothing, and
  // leaves the rest in `settled`. For a thread that only came to wait.
  void deliver_quietly(Settled& settled);

 private:
  struct Items {
    PieceId end;
    nanobind::object map;
  };

  const Items* map_of(PieceId piece) const;
  void deliver_items(Items items, Answers& answers, nanobind::handle on_failure);
  bool finish_unwatched(nanobind::handle future, nanobind::handle result) const;

  std::unordered_map<PieceId, nanobind::object> futures_;
  std::map<PieceId, Items> maps_;
  nanobind::object watched_ = nanobind::steal(PyUnicode_InternFromString("_watched"));
  nanobind::object result_ = nanobind::steal(PyUnicode_InternFromString("_result"));
  nanobind::object state_ = nanobind::steal(PyUnicode_InternFromString("_state"));
  nanobind::object finished_ = nanobind::steal(PyUnicode_InternFromString("FINISHED"));
};

}  // namespace watchbill::pool
