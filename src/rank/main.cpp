// watchbill-rank: what a launcher starts in place of each rank. It takes the rank's CPUs and GPUs,
// marks it for its node's resident, and becomes the program, observed if its step is.
#include <unistd.h>

#include <cstdio>
#include <exception>

#include "base/descriptor.hpp"
#include "cluster/hardware.hpp"
#include "cluster/rank_table.hpp"
#include "cluster/ranks.hpp"
#include "observe/observer.hpp"

int main(int argc, char** argv) {
  using namespace watchbill;
  try {
    OwnRank own = find_own_rank({argv + 1, argv + argc});
    bind_to(own.cpus);
    edit_environment(own.environment);
    std::vector<char*> words;
    words.reserve(own.program.size() + 1);
    for (auto& word : own.program) words.push_back(word.data());
    words.push_back(nullptr);
    const auto doing = "cannot run '" + own.program.at(0) + "'";
    const Path package = std::filesystem::read_symlink("/proc/self/exe").parent_path();
    checked(observe::exec_observed(package, words.data()), doing);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "watchbill-rank on %s: %s\n", own_host().c_str(), error.what());
  }
  return 127;
}
