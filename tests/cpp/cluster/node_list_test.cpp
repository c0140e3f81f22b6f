#include "cluster/node_list.hpp"

#include <gmock/gmock.h>

#include "base/refusal.hpp"

namespace watchbill {
namespace {

using testing::ElementsAre;

TEST(NodeLists, ExpandRangesKeepingTheirZeros) {
  EXPECT_THAT(
      expand_node_list("gpu7,n[08-10,3],r[1-2]c[9-10]-ib"),
      ElementsAre("gpu7", "n08", "n09", "n10", "n3", "r1c9-ib", "r1c10-ib", "r2c9-ib", "r2c10-ib"));
  EXPECT_THAT(expand_cpu_list("0-2,8"), ElementsAre(0, 1, 2, 8));
}

TEST(NodeLists, AreRefusedWhenMalformed) {
  for (const char* text : {"n[1-", "n[3-1]", "n[]", "n[a]", "n]", "n[1[2]]", "--help", "a;b",
                           "n[1-99999999999999999999]", "n[-1]"}) {
    EXPECT_THROW(expand_node_list(text), Refusal) << text;
  }
}

TEST(NodeLists, AreRefusedOnlyPastTheirLimits) {
  EXPECT_EQ(expand_node_list("n[1-100000]").size(), most_nodes);
  for (const char* text : {"n[0-100000]", "n[0-2147483647]", "a[1-999]b[1-999]", "n[1-100000],m"}) {
    EXPECT_THROW(expand_node_list(text), Refusal) << text;
  }
  EXPECT_THROW(expand_node_list(std::string(256, 'n')), Refusal);
  EXPECT_THROW(expand_cpu_list("0-16384"), Refusal);
}

TEST(HostFiles, AreReadAsPeopleAndBatchSystemsWriteThem) {
  for (const char* text :
       {"a\na\nb\nb\n", "a slots=4\n\n# spare\nb slots=4 # big", "a:4\r\nb:4\r\n",
        "\xEF\xBB\xBF"
        "a\r  b  \r"}) {
    EXPECT_THAT(hosts_in_file(text), ElementsAre("a", "b")) << text;
  }
  EXPECT_THROW(hosts_in_file("a,b\n"), Refusal);
}

TEST(Hosts, AreFoundUnderAnotherDomainUnlessThatIsAmbiguous) {
  EXPECT_EQ(find_host({"x1.hsn.site", "x10.hsn.site"}, "x10.hostmgmt.site"), 1);
  EXPECT_EQ(find_host({"x1.a", "x1.b"}, "x1.b"), 1);
  EXPECT_EQ(find_host({"x1.a", "x1.b"}, "x1"), std::nullopt);
}

}  // namespace
}  // namespace watchbill
