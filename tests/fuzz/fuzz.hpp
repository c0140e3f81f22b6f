// libFuzzer's entry point. A parser may refuse its input; anything else that it throws is a fault.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "base/refusal.hpp"

namespace watchbill {

void fuzz(std::string_view input);

inline void require(bool promise) {
  if (!promise) std::abort();
}

template <typename Action>
void unless_refused(const Action& action) {
  try {
    action();
  } catch (const Refusal& refusal) {
    require(*refusal.what() != '\0');
  }
}

}  // namespace watchbill

// Each program includes this once.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  watchbill::unless_refused([&] { watchbill::fuzz({reinterpret_cast<const char*>(data), size}); });
  return 0;
}
