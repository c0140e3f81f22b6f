#include "wire/tls.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/refusal.hpp"
#include "wire/key.hpp"

namespace watchbill {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

// TCP to an interface-local multicast address fails inside the kernel, so nothing is sent.
constexpr const char* dead_address = "ff01::1";

struct Tls : testing::Test {
  Loop loop;
  std::string key = make_key();
  std::vector<ChannelPtr> arrivals;
  Json heard;
  TlsListener listener{loop, key, [this](const ChannelPtr& channel) {
                         arrivals.push_back(channel);
                         channel->listen(
                             [this](Json message) {
                               heard = std::move(message);
                               loop.stop();
                             },
                             [](const std::string&) {});
                       }};

  Joined join_by(std::vector<std::string> addresses, const std::string& with, Seconds patience) {
    return join(loop, {std::move(addresses), listener.port(), with, patience, 10});
  }
};

TEST_F(Tls, AResidentJoinsByTheAddressThatWorks) {
  const auto joined = join_by({dead_address, "127.0.0.1"}, key, 60);
  EXPECT_EQ(joined.own_address, "127.0.0.1");
  const Json large{{"type", "hello"}, {"text", std::string(1 << 20, 'x')}};
  joined.channel->send(large);
  loop.run();
  EXPECT_EQ(heard, large);
}

TEST_F(Tls, WithNoWorkingAddressTheAttemptsAreListed) {
  EXPECT_THAT([&] { join_by({dead_address}, key, 0.2); },
              ThrowsMessage<Refusal>(AllOf(HasSubstr("could not reach"), HasSubstr(dead_address))));
}

TEST_F(Tls, AnotherRunsKeyOpensNothing) {
  EXPECT_THROW(join_by({"127.0.0.1"}, make_key(), 0.5), Refusal);
  EXPECT_TRUE(arrivals.empty());
}

TEST(Addresses, AnUnknownInterfaceIsRefusedByName) {
  EXPECT_THAT(own_addresses("lo"), testing::Contains("127.0.0.1"));
  EXPECT_THAT([] { own_addresses("ib9"); }, ThrowsMessage<Refusal>(HasSubstr("ib9")));
}

}  // namespace
}  // namespace watchbill
