#include "check/view.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <fstream>

namespace watchbill::check {
namespace {

namespace fs = std::filesystem;

class ViewTest : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "view-XXXXXX";
    root = fs::canonical(mkdtemp(name.data()));
    view = {.work_dir = root + "/work",
            .copy = root + "/work/scratch/work",
            .decoy = root + "/work/scratch/elsewhere",
            .scratch = root + "/work/scratch"};
    fs::create_directories(view.work_dir + "/a/b");
    fs::create_directories(view.scratch);
    write_atomically(view.work_dir + "/a/file", "old");
    fs::create_symlink("../..", view.work_dir + "/a/b/up");
    fs::create_symlink(view.work_dir + "/a/b", view.work_dir + "/down");
    fs::create_symlink("work/a", root + "/way_in");
    view.make_copy({});
  }
  void TearDown() override { fs::remove_all(root); }

  std::string root;
  View view;
};

TEST_F(ViewTest, ResolvesAsTheKernelDoesAndDivertsAllThatEndsInTheWorkDirectory) {
  EXPECT_TRUE(rc::check([&] {
    std::string path = root;
    for (int length = *rc::gen::inRange(0, 30); length > 0; --length) {
      const std::string part = *rc::gen::element<const char*>("/work", "/a", "/b", "/up", "/down",
                                                              "/way_in", "/..", "/.", "/");
      if (fs::is_directory(path + part)) path += part;
    }
    const Resolved resolved = view.resolve(path, true);
    RC_ASSERT(resolved.path == fs::canonical(path).string());
    RC_ASSERT(resolved.diverted || !is_within(resolved.path, view.work_dir));
  }));
}

TEST_F(ViewTest, TheDecoyLeadsToTheCopy) {
  const Resolved resolved = view.resolve(view.decoy + "/a/b/../new", true);
  EXPECT_TRUE(resolved.through_decoy);
  EXPECT_EQ(view.actual(resolved.path), view.copy + "/a/new");
}

TEST_F(ViewTest, ALoopOfLinksEnds) {
  fs::create_symlink("loop", root + "/loop");
  EXPECT_EQ(view.resolve(root + "/loop", true).path, root + "/loop");
}

TEST_F(ViewTest, AChangeToTheCopySparesTheOriginal) {
  const std::string file = view.work_dir + "/a/file";
  view.unshare(file);
  std::ofstream(view.actual(file), std::ios::app) << "er";
  EXPECT_EQ(read_file(view.actual(file)), "older");
  EXPECT_EQ(read_file(file), "old");
}

}  // namespace
}  // namespace watchbill::check
