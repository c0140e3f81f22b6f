// Reads the fields of one JSON object. A wrong one is refused by its name and its owner's.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.hpp"
#include "base/units.hpp"

namespace watchbill {

// A field that is null counts as absent.
class Fields {
 public:
  // `owner` reads as "the plan" or "step 'mesh'". The object and the hint must outlive this.
  Fields(const Json& object, std::string owner, std::string_view hint);

  [[nodiscard]] const Json& any(const char* name) const;
  [[nodiscard]] Fields object(const char* name) const;
  [[nodiscard]] const Json::array_t& list(const char* name, std::size_t longest) const;
  [[nodiscard]] std::string text(const char* name) const;  // empty if absent
  [[nodiscard]] std::string required_text(const char* name) const;
  [[nodiscard]] std::vector<std::string> texts(const char* name) const;
  [[nodiscard]] std::optional<bool> flag(const char* name) const;
  [[nodiscard]] std::optional<std::int64_t> whole(const char* name, std::int64_t least,
                                                  std::int64_t most) const;
  [[nodiscard]] std::optional<double> number(const char* name, std::int64_t most) const;
  [[nodiscard]] std::optional<Seconds> seconds(const char* name) const;

  [[noreturn]] void refuse(std::string_view fault) const;
  [[noreturn]] void refuse_field(const char* name, std::string_view expected) const;

 private:
  const Json& object_;
  std::string owner_;
  std::string_view hint_;
};

}  // namespace watchbill
