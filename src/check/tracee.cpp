#include "check/tracee.hpp"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include <cerrno>
#include <climits>
#include <cstring>

namespace watchbill::check {
namespace {

// Positions in user_regs_struct.
struct Layout {
  std::array<int, 6> arguments;
  int result;
  int stack;
};

#if defined(__x86_64__)
constexpr Layout layout{.arguments = {14, 13, 12, 7, 9, 8}, .result = 10, .stack = 19};
#elif defined(__aarch64__)
constexpr Layout layout{.arguments = {0, 1, 2, 3, 4, 5}, .result = 0, .stack = 31};
#else
constexpr Layout layout{};
#endif

constexpr std::uint64_t red_zone = 128;  // a function may keep data this far below the stack
constexpr std::size_t word_size = sizeof(long);

}  // namespace

const bool Tracee::processor_is_supported = layout.stack != 0;

std::optional<Tracee> Tracee::stopped(pid_t thread) {
  Tracee tracee(thread);
  if (!tracee.transfer_registers(false)) return std::nullopt;
  return tracee;
}

bool Tracee::transfer_registers(bool write) {
  iovec span{registers_.data(), size_};
  const long result = ptrace(write ? PTRACE_SETREGSET : PTRACE_GETREGSET, thread_,
                             static_cast<long>(NT_PRSTATUS), &span);
  size_ = span.iov_len;
  return result == 0;
}

std::uint64_t Tracee::argument(int position) const {
  return registers_.at(layout.arguments.at(position));
}

bool Tracee::succeeded() const { return static_cast<std::int64_t>(registers_[layout.result]) >= 0; }

std::optional<std::string> Tracee::text(int position) const {
  std::string text;
  // Aligned words never reach into the next page, which may not be there.
  std::size_t skip = argument(position) % word_size;
  for (auto address = argument(position) - skip; text.size() < PATH_MAX; address += word_size) {
    errno = 0;
    const long word = ptrace(PTRACE_PEEKDATA, thread_, address, nullptr);
    if (errno != 0) return std::nullopt;
    const char* bytes = reinterpret_cast<const char*>(&word) + skip;
    const std::size_t length = strnlen(bytes, word_size - skip);
    text.append(bytes, length);
    if (length < word_size - skip) break;
    skip = 0;
  }
  return text;
}

bool Tracee::replace_text(int position, const std::string& text) {
  std::string padded = text;
  padded.resize((text.size() / word_size + 1) * word_size);
  stack_used_ += padded.size();
  const auto address = (registers_[layout.stack] - red_zone - stack_used_) / word_size * word_size;
  for (std::size_t offset = 0; offset < padded.size(); offset += word_size) {
    long word = 0;
    std::memcpy(&word, padded.data() + offset, word_size);
    if (ptrace(PTRACE_POKEDATA, thread_, address + offset, word) != 0) return false;
  }
  registers_.at(layout.arguments.at(position)) = address;
  return transfer_registers(true);
}

void Tracee::restore_arguments(const Tracee& on_entry) {
  for (const int place : layout.arguments) {
    if (place != layout.result) registers_.at(place) = on_entry.registers_.at(place);
  }
  transfer_registers(true);
}

}  // namespace watchbill::check
