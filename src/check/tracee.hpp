// A thread that is stopped in a system call: its registers and its memory. All that depends on the
// processor is here.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace watchbill::check {

class Tracee {
 public:
  static const bool processor_is_supported;

  // Nothing if the thread has been killed since it stopped.
  static std::optional<Tracee> stopped(pid_t thread);

  [[nodiscard]] std::uint64_t argument(int position) const;
  [[nodiscard]] bool succeeded() const;  // as the call returns

  // Nothing if its memory cannot be read there.
  [[nodiscard]] std::optional<std::string> text(int position) const;

  // Points an argument at a copy of the text, put below the thread's stack. False if it cannot.
  bool replace_text(int position, const std::string& text);

  // As the call returns: programs count on it to leave their argument registers alone.
  void restore_arguments(const Tracee& on_entry);

 private:
  explicit Tracee(pid_t thread) : thread_(thread) {}
  bool transfer_registers(bool write);

  pid_t thread_;
  std::array<std::uint64_t, 34> registers_{};  // the kernel's NT_PRSTATUS set
  std::size_t size_ = sizeof(registers_);
  std::uint64_t stack_used_ = 0;
};

}  // namespace watchbill::check
