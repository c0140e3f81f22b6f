// The driver's end of the Dask engine. A tunnel is a Dask comm to a worker's "tunnel" handler,
// which then carries plain bytes; the dispatcher sees it as a local socket.
//
// Tunnels run on a thread of their own and never take Python's lock, so a driver that is busy
// computing does not starve its workers.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/descriptor.hpp"

namespace watchbill {

class Tunnels {
 public:
  // `key` is the run's private key and certificate, as PEM.
  explicit Tunnels(const std::string& key);
  ~Tunnels();

  // Does not block. If the worker cannot be reached, or later goes, the socket reaches its end.
  Descriptor open(const std::string& host, std::uint16_t port);

  // Ends every tunnel.
  void close();

 private:
  struct Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace watchbill
