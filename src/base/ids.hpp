// Each kind of id has its own type, so that one cannot be passed for another.
#pragma once

#include <cstddef>
#include <cstdint>

namespace watchbill {

enum class StepId : std::uint32_t {};     // position in Plan::steps
enum class SharedId : std::uint32_t {};   // position in Plan::shared
enum class NodeId : std::uint32_t {};     // position in Allocation::nodes
enum class SlotId : std::uint32_t {};     // one worker's booking, which outlives a lost worker
enum class WorkerId : std::uint64_t {};   // counted from 1 within a lease
enum class ProcessId : std::uint64_t {};  // a resident's child; never reused within a run

template <typename Id>
constexpr std::size_t index(Id id) {
  return static_cast<std::size_t>(id);
}

}  // namespace watchbill
