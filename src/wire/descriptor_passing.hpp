// Handing a descriptor to another process, over a Unix socket kept for that alone.
#pragma once

#include "base/descriptor.hpp"

namespace watchbill {

void send_descriptor(int socket, int descriptor);
Descriptor receive_descriptor(int socket);

}  // namespace watchbill
