// Bytes on a stream socket, with a descriptor beside them if it is a Unix socket.
#pragma once

#include <optional>

#include "base/descriptor.hpp"

namespace watchbill {

// One sendmsg, whose result it returns. A descriptor of -1 is not sent.
ssize_t send_some(int socket, std::string_view bytes, int descriptor, int flags = 0);

// Waits until all is sent. Returns false if the other end is gone.
bool send_all(int socket, std::string_view bytes, int descriptor = -1);

// One recvmsg, whose result it returns. The kernel ends a read at each descriptor. If one was sent
// but this process had no room for it, `descriptor` is set to a closed one.
ssize_t receive_some(int socket, char* bytes, std::size_t size,
                     std::optional<Descriptor>& descriptor, int flags = 0);

}  // namespace watchbill
