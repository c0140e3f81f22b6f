// What came of a step. The lifecycle makes it, unless the step's process dies first.
#pragma once

#include <vector>

#include "base/fields.hpp"
#include "base/units.hpp"

namespace watchbill {

// What a step of a serial run measures in its own process.
struct OwnMemory {
  std::optional<MiB> peak_mib, held_mib, largest_subprocess_mib;
  Json dependencies;
  FIELDS(OwnMemory, peak_mib, held_mib, largest_subprocess_mib, dependencies)
};

struct Verdict {
  using Texts = std::vector<std::string>;

  std::optional<std::string> execution;        // "pass" or "fail"
  Nullable<std::string> baseline, properties;  // the same, or null if there was no such check
  std::optional<std::string> cf;               // the same, for compliance with the CF conventions
  Nullable<std::string> error;
  std::optional<std::string> traceback;
  std::optional<bool> cached;
  std::optional<Seconds> elapsed_seconds;
  std::optional<Json> baseline_diffs;  // by variable and norm: a number, or text if not finite
  std::optional<OwnMemory> memory;
  std::optional<Texts> pictures;
  std::optional<Texts> unwatched;  // things that it used, and whose changes would go unnoticed
  std::optional<Texts> set_aside;  // notes for the user, mostly on files that were in its way
  FIELDS(Verdict, execution, baseline, properties, cf, error, traceback, cached, elapsed_seconds,
         baseline_diffs, memory, pictures, unwatched, set_aside)
};

}  // namespace watchbill
