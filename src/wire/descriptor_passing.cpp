#include "wire/descriptor_passing.hpp"

#include <sys/socket.h>

#include <array>
#include <cstring>

namespace watchbill {
namespace {

// One byte of data, with room for one descriptor beside it.
struct Payload {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &data,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

}  // namespace

void send_descriptor(int socket, int descriptor) {
  Payload payload;
  cmsghdr* rights = CMSG_FIRSTHDR(&payload.header);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof descriptor);
  std::memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
  checked(TEMP_FAILURE_RETRY(sendmsg(socket, &payload.header, MSG_NOSIGNAL)),
          "sending a descriptor");
}

Descriptor receive_descriptor(int socket) {
  Payload payload;
  checked(TEMP_FAILURE_RETRY(recvmsg(socket, &payload.header, MSG_CMSG_CLOEXEC)),
          "receiving a descriptor");
  const cmsghdr* rights = CMSG_FIRSTHDR(&payload.header);
  if (rights == nullptr) throw std::system_error(EMFILE, std::generic_category(), "receiving");
  int descriptor = -1;
  std::memcpy(&descriptor, CMSG_DATA(rights), sizeof descriptor);
  return Descriptor(descriptor);
}

}  // namespace watchbill
