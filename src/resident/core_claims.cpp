#include "resident/core_claims.hpp"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>

namespace watchbill {
namespace {

// A claim is an abstract socket's name, which needs no file and vanishes with its holder. Nothing
// listens on it.
Descriptor claim(const Core& core) {
  Descriptor holder(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_un name{.sun_family = AF_UNIX};
  fmt::format_to(name.sun_path + 1, "watchbill-cpu-{}", core.cpus.front());
  if (bind(holder.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) < 0) return {};
  return holder;
}

}  // namespace

std::vector<Descriptor> claim_cores(std::vector<Core>& cores, std::size_t wanted) {
  std::vector<Descriptor> claims;
  for (auto core = cores.begin(); core != cores.end() && claims.size() < wanted; ++core) {
    if (auto claimed = claim(*core)) {
      std::rotate(cores.begin() + std::ssize(claims), core, core + 1);
      claims.push_back(std::move(claimed));
    }
  }
  return claims;
}

}  // namespace watchbill
