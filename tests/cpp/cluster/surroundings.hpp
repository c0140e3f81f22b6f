// An environment and a directory tree of a test's own, both gone when it ends.
#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

#include "base/command.hpp"
#include "cluster/launcher.hpp"

namespace watchbill {

class Surroundings : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "watchbill-XXXXXX";
    root = mkdtemp(name.data());
    set(without_launch_variables());
    for (const char* name :
         {"SLURM_JOB_ID", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES",
          "ZE_AFFINITY_MASK", "ZE_FLAT_DEVICE_HIERARCHY"}) {
      set({{name, std::nullopt}});
    }
  }

  void TearDown() override {
    edit_environment(before_);
    std::filesystem::remove_all(root);
  }

  void set(const EnvironmentEdits& edits) {
    for (const auto& edit : edits)
      before_.emplace(edit.first, environment_value(edit.first.c_str()));
    edit_environment(edits);
  }

  Path write(const Path& name, std::string_view contents) {
    create_directories((root / name).parent_path());
    std::ofstream(root / name) << contents;
    return root / name;
  }

  // Puts a program that only prints `output` first on PATH.
  void answer(const std::string& program, std::string_view output) {
    const Path printed = write("bin/" + program + ".txt", output);
    const Path script = write("bin/" + program, "#!/bin/sh\n" + shell_words({"cat", printed}));
    permissions(script, std::filesystem::perms::owner_all);
    set({{"PATH", script.parent_path().string() + ':' + *environment_value("PATH")}});
  }

  Path root;

 private:
  EnvironmentEdits before_;
};

}  // namespace watchbill
