#include "wire/frames.hpp"

#include <gtest/gtest.h>

namespace watchbill {
namespace {

std::optional<Json> read_frame(const std::string& bytes) {
  FrameReader reader;
  reader.feed(bytes);
  return reader.next();
}

std::string frame_of(const Json& message) {
  std::string bytes;
  append_frame(bytes, message);
  return bytes;
}

TEST(Frames, ArriveWholeHoweverTheStreamIsCut) {
  const std::vector<Json> sent{{{"type", "a"}, {"path", "caf\xe9"}}, {{"type", "b"}, {"n", 7}}};
  const std::string stream = frame_of(sent[0]) + frame_of(sent[1]);
  for (std::size_t size = 1; size <= stream.size(); ++size) {
    FrameReader reader;
    std::vector<Json> received;
    for (std::size_t start = 0; start < stream.size(); start += size) {
      reader.feed(stream.substr(start, size));
      while (auto message = reader.next()) received.push_back(*message);
    }
    EXPECT_EQ(received, sent);
  }
}

TEST(Frames, PastTheSizeLimitAreRefusedBeforeTheyArrive) {
  EXPECT_THROW(read_frame("\xff\xff\xff\x7f"), BadFrame);
}

TEST(Frames, PastTheNestingLimitAreRefused) {
  Json nested = 1;
  for (int depth = 1; depth < deepest_frame; ++depth) nested = Json::array({nested});
  EXPECT_TRUE(read_frame(frame_of({{"type", "deep"}, {"value", nested}})));
  EXPECT_THROW(read_frame(frame_of({{"type", "deep"}, {"value", Json::array({nested})}})),
               BadFrame);
}

TEST(Frames, MustBeObjectsWithAType) {
  EXPECT_THROW(read_frame(frame_of(3)), BadFrame);
  EXPECT_THROW(read_frame(frame_of({{"type", 3}})), BadFrame);
}

}  // namespace
}  // namespace watchbill
