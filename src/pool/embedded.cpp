#include "pool/embedded.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <poll.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>

#include "pool/stream.hpp"

namespace watchbill::pool {
namespace {

constexpr std::size_t token_length = 32;
constexpr int milliseconds_to_show_token = 5000;

std::string random_text() {
  std::array<unsigned char, token_length / 2> bytes{};
  checked(getrandom(bytes.data(), bytes.size(), 0), "drawing random bytes");
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

Descriptor local_socket() {
  return Descriptor(checked(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "making a socket"));
}

template <typename Call>
int at_address(Call call, const Descriptor& socket, std::string_view name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t length = 1 + name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address),
              offsetof(sockaddr_un, sun_path) + length);
}

bool is_same_user(const Descriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == geteuid();
}

bool shows(const Descriptor& caller, const std::string& token) {
  pollfd readable{caller.get(), POLLIN};
  std::string shown(token.size(), '\0');
  return TEMP_FAILURE_RETRY(poll(&readable, 1, milliseconds_to_show_token)) > 0 &&
         recv(caller.get(), shown.data(), shown.size(), MSG_DONTWAIT) > 0 && shown == token;
}

}  // namespace

WorkerListener::WorkerListener()
    : name_("watchbill-" + random_text()), token_(random_text()), listener_(local_socket()) {
  checked(at_address(bind, listener_, name_), "binding a worker's socket");
  checked(listen(listener_.get(), SOMAXCONN), "listening on a worker's socket");
}

Descriptor WorkerListener::admit() {
  while (true) {
    if (Descriptor caller = admit_caller()) return caller;
  }
}

Descriptor WorkerListener::admit_caller() {
  Descriptor caller(static_cast<int>(
      checked(TEMP_FAILURE_RETRY(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)),
              "waiting for the driver")));
  if (!is_same_user(caller) || !shows(caller, token_)) return {};
  listener_.close();
  return caller;
}

Descriptor call_at(const std::string& contact) {
  const std::size_t split = contact.size() - token_length;
  Descriptor socket = local_socket();
  const bool met = at_address(connect, socket, contact.substr(0, split)) == 0 &&
                   is_same_user(socket) && send_all(socket.get(), contact.substr(split));
  return met ? std::move(socket) : socket_pair().first;
}

}  // namespace watchbill::pool
