// Control messages in both directions, without ever blocking the loop.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/descriptor.hpp"
#include "base/json.hpp"
#include "wire/loop.hpp"

namespace watchbill {

class Channel {
 public:
  using OnMessage = std::function<void(Json)>;
  using OnClosed = std::function<void(const std::string& why)>;

  virtual ~Channel() = default;

  // Starts reading, or replaces the handlers. `on_closed` follows the last message.
  virtual void listen(OnMessage on_message, OnClosed on_closed) = 0;

  // Queues the message. If the other end is gone, the reading side reports it.
  virtual void send(const Json& message) = 0;

  // What has already arrived is still delivered, and then the channel closes.
  virtual void stop_reading() = 0;

  // No handler is called after this. An open channel keeps itself alive, so owners must call it.
  virtual void close() = 0;
};

using ChannelPtr = std::shared_ptr<Channel>;

// Over one end of a socket pair, which no other process can reach and so needs no TLS.
ChannelPtr local_channel(Loop& loop, Descriptor socket);

}  // namespace watchbill
