// The Asio side of Loop, for this folder's own files.
#pragma once

#include <asio/io_context.hpp>
#include <asio/signal_set.hpp>
#include <chrono>
#include <list>
#include <utility>

#include "wire/loop.hpp"

namespace watchbill {

struct Loop::Core {
  asio::io_context context{1};
  std::list<asio::signal_set> signals;
};

}  // namespace watchbill
