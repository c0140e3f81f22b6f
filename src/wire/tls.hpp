// Channels between nodes: TLS 1.3, with both ends proving that they hold the run's key.
#pragma once

#include <string>
#include <vector>

#include "base/fields.hpp"
#include "wire/channel.hpp"

namespace watchbill {

// What a resident needs in order to join. It holds the key, so it never goes on a command line.
struct Invitation {
  std::vector<std::string> addresses;  // best first
  int port = 0;
  std::string key;
  Seconds patience = 0;  // for joining
  Seconds silence = 0;   // how long what it sends may go unacknowledged before it is cut off
  FIELDS(Invitation, addresses, port, key, patience, silence)
};

// Listens on every interface until destroyed. Whoever fails the handshake is dropped unheard.
class TlsListener {
 public:
  TlsListener(Loop& loop, const std::string& key, std::function<void(ChannelPtr)> on_arrival);
  ~TlsListener();
  [[nodiscard]] int port() const;

 private:
  class State;
  std::shared_ptr<State> state_;
};

struct Joined {
  ChannelPtr channel;
  std::string own_address;  // of the interface that worked
  std::string peer_address;
};

// Tries every address, with a head start for the better ones, and runs the loop until one answers.
// Throws Refusal, listing each attempt, when patience runs out.
Joined join(Loop& loop, const Invitation& invitation);

// This host's addresses: only the named interface's if one is named, else fast networks first.
std::vector<std::string> own_addresses(const std::string& interface);

}  // namespace watchbill
