#include "base/units.hpp"

#include <gtest/gtest.h>

#include "base/refusal.hpp"

namespace watchbill {
namespace {

TEST(Sizes, ReadAsPeopleTypeThem) {
  for (const char* text : {"48GiB", "48 GB", "48gib", " 48G ", "49152", "49152 MB", "48Gi"}) {
    EXPECT_EQ(parse_size(text), 49152) << text;
  }
  EXPECT_EQ(parse_size("1.5GiB"), 1536);
  EXPECT_EQ(parse_size("1 kB"), 1);
}

TEST(Sizes, AreRefusedWhenAmbiguousOrAbsurd) {
  for (const char* text : {"", "lots", "-1G", "1,5 GB", "4 8 GB", "nan", "inf", "1e30", "3 GiBs"}) {
    EXPECT_THROW(parse_size(text), Refusal) << text;
  }
}

TEST(Durations, PrintInTheUnitThatSuitsThem) {
  EXPECT_EQ(format_duration(0.012), "12 ms");
  EXPECT_EQ(format_duration(4.24), "4.2 s");
  EXPECT_EQ(format_duration(187), "3:07");
  EXPECT_EQ(format_duration(3723), "1:02:03");
}

}  // namespace
}  // namespace watchbill
