#include <fmt/format.h>
#include <fmt/ranges.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>

#include <array>
#include <map>
#include <set>

#include "base/refusal.hpp"
#include "wire/tls.hpp"

namespace watchbill {
namespace {

// Lower is better. InfiniBand and Slingshot go by these names on the machines that we know of.
int rank(const ifaddrs& entry) {
  const std::string_view name = entry.ifa_name;
  const bool fast = name.starts_with("ib") || name.starts_with("hsn");
  return (fast ? 0 : 2) + (entry.ifa_addr->sa_family == AF_INET ? 0 : 1);
}

}  // namespace

std::vector<std::string> own_addresses(const std::string& interface) {
  ifaddrs* first = nullptr;
  checked(getifaddrs(&first), "listing network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owned(first, freeifaddrs);

  std::multimap<int, std::string> ranked;
  std::set<std::string> usable;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || (entry->ifa_flags & IFF_UP) == 0) continue;
    const int family = entry->ifa_addr->sa_family;
    if (family != AF_INET && family != AF_INET6) continue;
    std::array<char, NI_MAXHOST> text{};
    getnameinfo(entry->ifa_addr, family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6),
                text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
    const std::string address = text.data();
    if (address.find('%') != std::string::npos) continue;  // link-local: means nothing elsewhere
    usable.insert(entry->ifa_name);
    if (interface.empty() ? (entry->ifa_flags & IFF_LOOPBACK) == 0 : interface == entry->ifa_name) {
      ranked.emplace(rank(*entry), address);
    }
  }
  if (ranked.empty() && interface.empty()) return {"127.0.0.1"};
  if (ranked.empty()) {
    throw Refusal(fmt::format("this host has no address on an interface named '{}'", interface),
                  fmt::format("set [residents] interface to one of {}, or leave it empty",
                              fmt::join(usable, ", ")));
  }
  std::vector<std::string> addresses;
  for (auto& entry : ranked) addresses.push_back(std::move(entry.second));
  return addresses;
}

}  // namespace watchbill
