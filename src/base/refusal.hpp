// Bad input, as distinct from our own bugs. The CLI prints it and exits with status 2.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace watchbill {

class Refusal : public std::runtime_error {
 public:
  // The cause names the thing and the numbers; the hint is the user's next move.
  explicit Refusal(const std::string& cause, std::string hint = {})
      : std::runtime_error(cause), hint_(std::move(hint)) {}

  [[nodiscard]] const std::string& hint() const { return hint_; }

 private:
  std::string hint_;
};

}  // namespace watchbill
