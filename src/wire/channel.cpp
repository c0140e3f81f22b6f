#include <asio/local/stream_protocol.hpp>

#include "wire/stream_channel.hpp"

namespace watchbill {

ChannelPtr local_channel(Loop& loop, Descriptor socket) {
  using Unix = asio::local::stream_protocol;
  return std::make_shared<StreamChannel<Unix::socket>>(loop.core().context, Unix(),
                                                       socket.release());
}

}  // namespace watchbill
