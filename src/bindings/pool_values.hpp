// Python values to and from the records of the pool's stream. Packing takes a copy at once, so what
// happens to the value afterwards cannot change a result. All of it needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include "bindings/bindings.hpp"
#include "pool/payload.hpp"
#include "pool/records.hpp"

namespace watchbill::pool {

// Appends one record. Throws, having appended nothing, if the value cannot be pickled.
// `dump` is called for a value that is not plain data, as watchbill.pool.pickling.Pickling.dump is.
void pack_value(nanobind::handle value, nanobind::handle dump, Packed& packed);

// `owner` keeps a large payload in memory for as long as an array in it lives.
nanobind::object unpack_value(const Record& record, const std::shared_ptr<void>& owner);

// The error that Python has set, with its traceback. It is cleared.
nanobind::object take_exception();

// The exception now being handled, as Python would see it.
nanobind::object current_exception();

void bind_values(nanobind::module_& module);

}  // namespace watchbill::pool
