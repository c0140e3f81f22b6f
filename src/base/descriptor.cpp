#include "base/descriptor.hpp"

#include <sys/mman.h>
#include <sys/socket.h>

#include <array>

namespace watchbill {

std::pair<Descriptor, Descriptor> socket_pair() {
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "making a socket pair");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

Descriptor memory_file(const char* name) {
  return Descriptor(
      checked(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING), "making a file in memory"));
}

void write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    bytes.remove_prefix(
        checked(TEMP_FAILURE_RETRY(write(descriptor, bytes.data(), bytes.size())), "writing"));
  }
}

std::string read_all(int descriptor) {
  std::string bytes;
  std::array<char, 65536> block;
  while (const auto size =
             checked(TEMP_FAILURE_RETRY(read(descriptor, block.data(), block.size())), "reading")) {
    bytes.append(block.data(), size);
  }
  return bytes;
}

}  // namespace watchbill
