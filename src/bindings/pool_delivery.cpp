#include "bindings/pool_delivery.hpp"

#include "bindings/pool_values.hpp"

namespace nb = nanobind;

namespace watchbill::pool {
namespace {

Record take_next(Answers& answers) {
  ++answers.first;
  --answers.count;
  if (answers.form == Answers::Form::attached) return {Kind::attached, answers.block.bytes};
  return take_record(answers.block.bytes);
}

DeliveredFailure describe(const Settled& settled) {
  const std::string_view exception = settled.answers.block.bytes;
  return {*settled.failure, nb::bytes(exception.data(), exception.size())};
}

// One callback's SystemExit must not keep other futures from their results.
template <typename... Arguments>
void call_surely(nb::handle function, Arguments&&... arguments) {
  try {
    function(std::forward<Arguments>(arguments)...);
  } catch (nb::python_error& error) {
    error.discard_as_unraisable(function);
  }
}

}  // namespace

void Delivery::expect_map(PieceId first, PieceId end, nb::object map) {
  maps_[first] = {end, std::move(map)};
}

nb::object Delivery::forget(PieceId piece) {
  auto entry = futures_.extract(piece);
  return entry ? std::move(entry.mapped()) : nb::none();
}

const Delivery::Items* Delivery::map_of(PieceId piece) const {
  const auto after = maps_.upper_bound(piece);
  if (after == maps_.begin() || piece >= std::prev(after)->second.end) return nullptr;
  return &std::prev(after)->second;
}

void Delivery::deliver(const Settled& settled, nb::handle on_failure) {
  Answers answers = settled.answers;
  if (settled.failure) {
    const Items* const items = map_of(answers.first);
    return call_surely(on_failure,
                       items != nullptr ? nb::object(items->map) : forget(answers.first),
                       answers.first, answers.count, describe(settled));
  }
  while (answers.count > 0) {
    const PieceId piece = answers.first;
    if (const Items* const items = map_of(piece)) {
      deliver_items(*items, answers, on_failure);
      continue;
    }
    const Record record = take_next(answers);
    const nb::object future = forget(piece);
    if (future.is_none()) continue;
    try {
      const nb::object result = unpack_value(record, answers.block.owner);
      if (!finish_unwatched(future, result)) call_surely(nb::getattr(future, "_succeed"), result);
    } catch (const std::exception&) {
      call_surely(on_failure, future, piece, 1, current_exception());
    }
  }
}

// Takes `items` by value, because unpickling lets other threads run and forget the map.
void Delivery::deliver_items(Items items, Answers& answers, nb::handle on_failure) {
  const PieceId first = answers.first;
  nb::list results;
  try {
    while (answers.count > 0 && answers.first < items.end) {
      results.append(unpack_value(take_next(answers), answers.block.owner));
    }
  } catch (const std::exception&) {
    call_surely(on_failure, items.map, answers.first - 1, 1, current_exception());
  }
  if (!results.empty()) call_surely(nb::getattr(items.map, "arrived"), first, results);
}

void Delivery::deliver_quietly(Settled& settled) {
  while (!settled.failure && settled.answers.count > 0) {
    const PieceId piece = settled.answers.first;
    const auto found = futures_.find(piece);
    if (found == futures_.end()) return;
    const nb::object future = found->second;
    if (!nb::getattr(future, watched_).is(Py_False)) return;
    Answers rest = settled.answers;
    try {
      if (!finish_unwatched(future, unpack_value(take_next(rest), rest.block.owner))) return;
    } catch (const nb::python_error& error) {
      if (error.matches(PyExc_Exception)) return;
      throw;  // Ctrl-C is the waiter's, not the future's
    } catch (const std::exception&) {
      return;
    }
    futures_.erase(piece);
    settled.answers = std::move(rest);
  }
}

// No Python code runs between the test and the stores, so no other thread can begin to watch.
bool Delivery::finish_unwatched(nb::handle future, nb::handle result) const {
  if (!nb::getattr(future, watched_).is(Py_False)) return false;
  nb::setattr(future, result_, result);
  nb::setattr(future, state_, finished_);
  return true;
}

}  // namespace watchbill::pool
