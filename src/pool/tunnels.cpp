#include "pool/tunnels.hpp"

#include <fmt/core.h>
#include <sys/socket.h>

#include <array>
#include <asio.hpp>
#include <asio/ssl.hpp>
#include <chrono>
#include <cstring>
#include <thread>
#include <vector>

#include "base/json.hpp"
#include "wire/tls_context.hpp"

namespace watchbill {
namespace {

using asio::awaitable;
using asio::use_awaitable;
using asio::ip::tcp;

constexpr auto time_to_open = std::chrono::seconds(60);

// All that a tunnel holds in each direction; beyond it, the sender waits.
constexpr std::size_t buffer_bytes = std::size_t{64} << 10;

// Dask's framing: the size of what follows, the number of frames, their sizes, then the frames.
std::string dask_message(const Json& message) {
  const std::vector<std::uint8_t> frame = Json::to_msgpack(message);
  const std::array<std::uint64_t, 3> sizes{(2 * sizeof(std::uint64_t)) + frame.size(), 1,
                                           frame.size()};
  std::string bytes(sizeof sizes, '\0');
  std::memcpy(bytes.data(), sizes.data(), sizeof sizes);
  return bytes.append(frame.begin(), frame.end());
}

// Copies until either end fails, and tells whether that was the source.
template <typename Source, typename Sink>
awaitable<bool> pump(Source& source, Sink& sink) {
  std::vector<char> buffer(buffer_bytes);
  asio::error_code error;
  auto token = asio::redirect_error(use_awaitable, error);
  while (true) {
    const std::size_t size = co_await source.async_read_some(asio::buffer(buffer), token);
    if (error) co_return true;
    co_await asio::async_write(sink, asio::buffer(buffer, size), token);
    if (error) co_return false;
  }
}

struct Tunnel {
  Tunnel(asio::io_context& io, asio::ssl::context& tls) : local(io), remote(io, tls), timer(io) {}

  void close() {
    asio::error_code ignored;
    // A child that the driver forked may hold copies of the descriptors.
    ::shutdown(local.native_handle(), SHUT_RDWR);
    std::ignore = local.close(ignored);
    std::ignore = remote.lowest_layer().close(ignored);
    timer.cancel();
  }

  asio::local::stream_protocol::socket local;
  asio::ssl::stream<tcp::socket> remote;
  asio::steady_timer timer;
};

awaitable<void> call_handler(Tunnel& tunnel, tcp::endpoint worker) {
  const std::string request = dask_message({{"compression", nullptr}, {"pickle-protocol", 5}}) +
                              dask_message({{"op", "tunnel"}, {"reply", false}});
  auto& socket = tunnel.remote.lowest_layer();
  const int family = worker.protocol().family();
  socket.assign(worker.protocol(),
                checked(::socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0), "opening a socket"));
  socket.set_option(tcp::no_delay(true));
  co_await socket.async_connect(worker, use_awaitable);
  co_await tunnel.remote.async_handshake(asio::ssl::stream_base::client, use_awaitable);
  co_await asio::async_write(tunnel.remote, asio::buffer(request), use_awaitable);

  // Dask greets us, and the handler adds one byte once Dask has stopped reading from the comm.
  std::uint64_t size = 0;
  co_await asio::async_read(tunnel.remote, asio::buffer(&size, sizeof size), use_awaitable);
  std::vector<char> greeting(size + 1);
  co_await asio::async_read(tunnel.remote, asio::buffer(greeting), use_awaitable);
}

awaitable<void> send_bundles(std::shared_ptr<Tunnel> tunnel) {
  // If it is the worker that went, its last results may yet be there to read.
  const bool dispatcher_left = co_await pump(tunnel->local, tunnel->remote);
  if (dispatcher_left) tunnel->close();
}

void report_unreachable(const tcp::endpoint& worker, const std::string& why) {
  fmt::print(stderr,
             "error: cannot reach the worker at {} port {}: {}\n"
             "hint: set [residents] interface to a network that joins all the nodes\n",
             worker.address().to_string(), worker.port(), why);
}

awaitable<void> carry(std::shared_ptr<Tunnel> tunnel, tcp::endpoint worker) {
  tunnel->timer.expires_after(time_to_open);
  tunnel->timer.async_wait([tunnel, worker](asio::error_code cancelled) {
    if (cancelled) return;
    report_unreachable(worker, "it does not answer");
    tunnel->close();
  });
  try {
    co_await call_handler(*tunnel, worker);
    tunnel->timer.cancel();
    asio::co_spawn(tunnel->timer.get_executor(), send_bundles(tunnel), asio::detached);
    co_await pump(tunnel->remote, tunnel->local);
  } catch (const std::system_error& error) {
    // Any other error means that the worker has ended, which its resident reports.
    if (error.code() == asio::error::host_unreachable ||
        error.code() == asio::error::network_unreachable) {
      report_unreachable(worker, error.code().message());
    }
  }
  tunnel->close();
}

}  // namespace

struct Tunnels::Loop {
  explicit Loop(const std::string& key) : tls(tls_context(key)) {}

  asio::ssl::context tls;
  asio::io_context io{1};
  asio::executor_work_guard<asio::io_context::executor_type> work{io.get_executor()};
  std::thread thread{[this] { io.run(); }};
  pid_t owner = getpid();
};

Tunnels::Tunnels(const std::string& key) : loop_(std::make_unique<Loop>(key)) {}

Tunnels::~Tunnels() { close(); }

Descriptor Tunnels::open(const std::string& host, std::uint16_t port) {
  auto [near, far] = socket_pair();
  if (loop_) {
    const tcp::endpoint worker(asio::ip::make_address(host), port);
    auto tunnel = std::make_shared<Tunnel>(loop_->io, loop_->tls);
    tunnel->local.assign({}, far.release());
    asio::co_spawn(loop_->io, carry(std::move(tunnel), worker), asio::detached);
  }
  return std::move(near);
}

void Tunnels::close() {
  if (!loop_) return;
  if (loop_->owner != getpid()) {
    // A forked child has no such thread, and shares its parent's epoll set.
    std::ignore = loop_.release();
    return;
  }
  loop_->io.stop();
  loop_->thread.join();
  loop_.reset();
}

}  // namespace watchbill
