#include "wire/descriptor_passing.hpp"

#include <sys/socket.h>

#include <array>
#include <cstring>

namespace watchbill {
namespace {

// One part of a stream, with room for one descriptor.
struct SocketMessage {
  SocketMessage(const char* data, std::size_t size) : part{const_cast<char*>(data), size} {}
  void offer_control() {
    header.msg_control = control.data();
    header.msg_controllen = CMSG_LEN(sizeof(int));
  }

  iovec part;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &part, .msg_iovlen = 1};
};

}  // namespace

ssize_t send_some(int socket, std::string_view bytes, int descriptor, int flags) {
  SocketMessage message(bytes.data(), bytes.size());
  if (descriptor >= 0) {
    message.offer_control();
    cmsghdr* const control = CMSG_FIRSTHDR(&message.header);
    control->cmsg_level = SOL_SOCKET;
    control->cmsg_type = SCM_RIGHTS;
    control->cmsg_len = CMSG_LEN(sizeof descriptor);
    std::memcpy(CMSG_DATA(control), &descriptor, sizeof descriptor);
  }
  return TEMP_FAILURE_RETRY(sendmsg(socket, &message.header, flags | MSG_NOSIGNAL));
}

bool send_all(int socket, std::string_view bytes, int descriptor) {
  while (!bytes.empty()) {
    const auto sent = send_some(socket, bytes, descriptor, 0);
    if (sent >= 0) {
      bytes.remove_prefix(sent);
      descriptor = -1;
    } else if (errno == ETOOMANYREFS) {
      usleep(1000);
    } else {
      return false;
    }
  }
  return true;
}

ssize_t receive_some(int socket, char* bytes, std::size_t size,
                     std::optional<Descriptor>& descriptor, int flags) {
  SocketMessage message(bytes, size);
  message.offer_control();
  const auto received =
      TEMP_FAILURE_RETRY(recvmsg(socket, &message.header, flags | MSG_CMSG_CLOEXEC));
  if (received <= 0) return received;
  if (const cmsghdr* const control = CMSG_FIRSTHDR(&message.header)) {
    int number = -1;
    std::memcpy(&number, CMSG_DATA(control), sizeof number);
    descriptor.emplace(number);
  } else if ((message.header.msg_flags & MSG_CTRUNC) != 0) {
    descriptor.emplace();
  }
  return received;
}

}  // namespace watchbill
