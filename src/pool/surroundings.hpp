// A worker's directory and environment, which every piece must leave as it found them.
#pragma once

#include <string>
#include <vector>

namespace watchbill::pool {

class Surroundings {
 public:
  Surroundings();

  struct Changes {
    std::string directory;  // the new one, if it changed
    std::vector<std::string> variables;
  };
  // Costs one system call. True may also mean that a variable was changed and put back.
  [[nodiscard]] bool may_have_changed() const;
  [[nodiscard]] Changes changes() const;

 private:
  std::string directory_;
  std::vector<const char*> addresses_;  // setting a variable replaces its entry in `environ`
  std::vector<std::string> entries_;    // sorted
};

}  // namespace watchbill::pool
