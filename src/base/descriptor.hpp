// File descriptors with one owner, and whole reads and writes on them.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace watchbill {

// Passes a system call's result through, or throws errno with what was being done.
template <typename Result>
Result checked(Result result, std::string_view doing) {
  if (result < 0) {
    const int code = errno;
    throw std::system_error(code, std::generic_category(), std::string(doing));
  }
  return result;
}

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() { close(); }

  [[nodiscard]] int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }
  int release() { return std::exchange(number_, -1); }
  void close() {
    if (number_ >= 0) ::close(release());
  }

 private:
  int number_ = -1;
};

// Both ends of a Unix stream socket, closed on exec.
std::pair<Descriptor, Descriptor> socket_pair();

// A file that lives in memory, may be sealed, and is closed on exec.
Descriptor memory_file(const char* name);

void write_all(int descriptor, std::string_view bytes);
std::string read_all(int descriptor);

}  // namespace watchbill
