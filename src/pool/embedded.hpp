// How two processes of a pool meet on one node: at an abstract Unix socket. Anyone on the node can
// see that socket, so each side checks the other's user, and the caller shows a token that it
// learned over the run's control channel.
#pragma once

#include <string>

#include "base/descriptor.hpp"

namespace watchbill::pool {

class WorkerListener {
 public:
  WorkerListener();
  [[nodiscard]] std::string contact() const { return name_ + token_; }
  // Waits for the driver, turning others away, and then stops listening.
  Descriptor admit();
  // For an event loop: once `descriptor` is readable, this admits that one caller or turns it away.
  Descriptor admit_caller();
  [[nodiscard]] int descriptor() const { return listener_.get(); }

 private:
  std::string name_;
  std::string token_;
  Descriptor listener_;
};

// If the worker is gone, so is the other end of the socket that this returns.
Descriptor call_at(const std::string& contact);

}  // namespace watchbill::pool
