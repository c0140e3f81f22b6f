// Writing down what this process does with files.
#pragma once

#include <sys/stat.h>

#include <array>
#include <climits>
#include <ctime>
#include <string_view>

#include "preload/protocol.hpp"

namespace watchbill::observe {

// Whether there is a journal, and this thread is to write in it.
bool observing();

// A call's path, made absolute. Empty if that fails, or if it is one of the system's own files.
class FullPath {
 public:
  FullPath(int directory, const char* path);
  explicit FullPath(int descriptor);
  [[nodiscard]] std::string_view text() const { return {text_.data(), size_}; }
  [[nodiscard]] const char* c_str() const { return text_.data(); }
  explicit operator bool() const { return size_ != 0; }

 private:
  std::array<char, PATH_MAX> text_;
  std::size_t size_ = 0;
};

void note(Kind kind, std::string_view text, std::int64_t size = 0, std::int64_t time = 0,
          std::string_view second = {});
// `kind` is for a plain file. A null status means that nothing is there.
void note_status(Kind kind, const FullPath& path, const struct stat* status);
void note_change(Kind kind, const FullPath& path);

// These go round the hooks.
bool status_of(int directory, const char* path, struct stat& status, int flags = 0);
bool status_of(int descriptor, struct stat& status);

std::int64_t nanoseconds(const timespec& time);
std::int64_t time_now(clockid_t clock = CLOCK_REALTIME);

// "NAME=value" of the journal's variables, for programs that this process starts; "" if not set.
const char* directory_setting();
const char* memory_setting();

// The step's directory, and when its attempt began. Empty outside a step.
std::string_view step_directory();
std::int64_t attempt_began();

void open_journal();  // from the environment
void restart_journal(Memory* memory);
bool pause_journal(bool paused);
void append_entries(const char* entries, std::size_t size, bool to_file);

}  // namespace watchbill::observe
