#include "wire/tls.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <netinet/tcp.h>

#include <asio/ip/tcp.hpp>
#include <asio/ip/v6_only.hpp>
#include <asio/ssl.hpp>
#include <asio/steady_timer.hpp>
#include <cmath>
#include <list>

#include "base/refusal.hpp"
#include "wire/stream_channel.hpp"

namespace watchbill {
namespace {

using asio::ip::tcp;
using TlsChannel = StreamChannel<asio::ssl::stream<tcp::socket>>;

constexpr Seconds handshake_limit = 20;

asio::ssl::context tls_context(const std::string& key) {
  asio::ssl::context context(asio::ssl::context::tlsv13);
  context.use_certificate(asio::buffer(key), asio::ssl::context::pem);
  context.use_private_key(asio::buffer(key), asio::ssl::context::pem);
  context.add_certificate_authority(asio::buffer(key));
  context.set_verify_mode(asio::ssl::verify_peer | asio::ssl::verify_fail_if_no_peer_cert);
  SSL_CTX_set_num_tickets(context.native_handle(), 0);
  return context;
}

void tune(tcp::socket& socket) {
  const int yes = 1;
  setsockopt(socket.native_handle(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  fcntl(socket.native_handle(), F_SETFD, FD_CLOEXEC);
}

// Cuts the channel off once the peer's kernel has owed an acknowledgement for `silence`. That
// kernel answers even while its process is stalled, if only to say that it has no room for more.
// TCP_USER_TIMEOUT would count that answer as silence.
void cut_off_if_unreachable(const std::shared_ptr<TlsChannel>& channel, Seconds silence,
                            bool owed_before = false) {
  auto timer = std::make_shared<asio::steady_timer>(
      channel->stream().get_executor(),
      std::chrono::milliseconds(std::lround(std::min(silence / 10, 1.0) * 1000)));
  timer->async_wait([timer, known = std::weak_ptr(channel), silence, owed_before](std::error_code) {
    const auto live = known.lock();
    const int socket = live ? live->stream().next_layer().native_handle() : -1;
    tcp_info info{};
    socklen_t size = sizeof info;
    if (getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return;
    const bool owed = info.tcpi_probes > 0 ||
                      (info.tcpi_unacked > 0 && info.tcpi_last_data_sent < info.tcpi_last_ack_recv);
    // Probes of a full peer can be minutes apart, so one that is still on its way proves nothing.
    if (owed && owed_before && info.tcpi_last_ack_recv >= silence * 1000) {
      shutdown(socket, SHUT_RDWR);
    } else {
      cut_off_if_unreachable(live, silence, owed);
    }
  });
}

// Connects to one address, again and again, until it is destroyed.
class Caller {
 public:
  Caller(Loop& loop, asio::ssl::context& tls, tcp::endpoint endpoint, Seconds delay,
         std::function<void(std::shared_ptr<TlsChannel>)> on_answer)
      : loop_(loop), tls_(tls), endpoint_(std::move(endpoint)), on_answer_(std::move(on_answer)) {
    timer_.after(delay, [this] { call(); });
  }
  Caller(const Caller&) = delete;
  ~Caller() {
    *wanted_ = false;
    if (channel_) channel_->close();
  }

  [[nodiscard]] std::string outcome() const {
    return fmt::format("{} port {}: {}", endpoint_.address().to_string(), endpoint_.port(),
                       problem_);
  }

 private:
  void call() {
    channel_ = std::make_shared<TlsChannel>(loop_.core().context, tls_);
    channel_->stream().next_layer().async_connect(endpoint_, unless_failed([this] { greet(); }));
  }

  void greet() {
    tune(channel_->stream().next_layer());
    channel_->stream().async_handshake(asio::ssl::stream_base::client,
                                       unless_failed([this] { on_answer_(std::move(channel_)); }));
  }

  std::function<void(std::error_code)> unless_failed(Action next) {
    return
        [this, wanted = wanted_, kept = channel_, next = std::move(next)](std::error_code error) {
          if (!*wanted) return;
          if (!error) return next();
          problem_ = error.message();
          timer_.after(1, [this] { call(); });
        };
  }

  Loop& loop_;
  asio::ssl::context& tls_;
  tcp::endpoint endpoint_;
  std::function<void(std::shared_ptr<TlsChannel>)> on_answer_;
  Timer timer_{loop_};
  std::shared_ptr<TlsChannel> channel_;
  std::shared_ptr<bool> wanted_ = std::make_shared<bool>(true);
  std::string problem_ = "no answer";
};

}  // namespace

class TlsListener::State : public std::enable_shared_from_this<State> {
 public:
  State(Loop& loop, const std::string& key, std::function<void(ChannelPtr)> on_arrival)
      : loop_(loop), tls_(tls_context(key)), on_arrival_(std::move(on_arrival)) {
    std::error_code no_ipv6;
    acceptor_.open(tcp::v6(), no_ipv6);  // NOLINT(bugprone-unused-return-value)
    if (no_ipv6) {
      acceptor_.open(tcp::v4());
    } else {
      acceptor_.set_option(asio::ip::v6_only(false));
    }
    fcntl(acceptor_.native_handle(), F_SETFD, FD_CLOEXEC);
    acceptor_.bind({no_ipv6 ? tcp::v4() : tcp::v6(), 0});
    acceptor_.listen();
  }

  [[nodiscard]] int port() const { return acceptor_.local_endpoint().port(); }

  void accept() {
    acceptor_.async_accept([self = shared_from_this()](std::error_code error, tcp::socket socket) {
      if (!self->acceptor_.is_open()) return;
      // Out of descriptors, most likely; they come back as handshakes time out.
      if (error) return self->pause_.after(0.1, [state = self.get()] { state->accept(); });
      self->greet(std::move(socket));
      self->accept();
    });
  }

  void close() {
    std::error_code ignored;
    acceptor_.close(ignored);  // NOLINT(bugprone-unused-return-value)
    pause_.cancel();
  }

 private:
  void greet(tcp::socket socket) {
    tune(socket);
    auto channel = std::make_shared<TlsChannel>(std::move(socket), tls_);
    auto limit = std::make_shared<Timer>(loop_);
    limit->after(handshake_limit, [channel] { channel->close(); });
    channel->stream().async_handshake(
        asio::ssl::stream_base::server,
        [self = shared_from_this(), channel, limit](std::error_code error) {
          if (!error && self->acceptor_.is_open()) self->on_arrival_(channel);
        });
  }

  Loop& loop_;
  asio::ssl::context tls_;
  std::function<void(ChannelPtr)> on_arrival_;
  tcp::acceptor acceptor_{loop_.core().context};
  Timer pause_{loop_};
};

TlsListener::TlsListener(Loop& loop, const std::string& key,
                         std::function<void(ChannelPtr)> on_arrival)
    : state_(std::make_shared<State>(loop, key, std::move(on_arrival))) {
  state_->accept();
}

TlsListener::~TlsListener() { state_->close(); }
int TlsListener::port() const { return state_->port(); }

Joined join(Loop& loop, const Invitation& invitation) {
  constexpr Seconds head_start = 0.1;
  auto tls = tls_context(invitation.key);
  std::shared_ptr<TlsChannel> channel;
  std::list<Caller> callers;
  for (const auto& address : invitation.addresses) {
    callers.emplace_back(loop, tls, tcp::endpoint(asio::ip::make_address(address), invitation.port),
                         head_start * static_cast<double>(callers.size()), [&](auto answered) {
                           channel = std::move(answered);
                           loop.stop();
                         });
  }
  Timer deadline(loop);
  deadline.after(invitation.patience, [&] { loop.stop(); });
  loop.run();

  if (!channel) {
    std::string attempts;
    for (const auto& caller : callers) attempts += "\n  " + caller.outcome();
    throw Refusal(fmt::format("could not reach the scheduler in {}; tried:{}",
                              format_duration(invitation.patience), attempts),
                  "set [residents] interface to a network that every node shares");
  }
  cut_off_if_unreachable(channel, invitation.silence);
  const auto& socket = channel->stream().next_layer();
  return {channel, socket.local_endpoint().address().to_string(),
          socket.remote_endpoint().address().to_string()};
}

}  // namespace watchbill
