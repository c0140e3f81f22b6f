#include "pool/surroundings.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <iterator>

namespace watchbill::pool {
namespace {

using PathBuffer = std::array<char, PATH_MAX>;

const char* current_directory(PathBuffer& buffer) {
  return getcwd(buffer.data(), buffer.size()) != nullptr ? buffer.data() : "a removed directory";
}

}  // namespace

Surroundings::Surroundings() {
  PathBuffer buffer;
  directory_ = current_directory(buffer);
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    addresses_.push_back(*entry);
    entries_.emplace_back(*entry);
  }
  std::ranges::sort(entries_);
}

bool Surroundings::may_have_changed() const {
  if (environ == nullptr) return !addresses_.empty();
  char** entry = environ;
  for (const char* address : addresses_) {
    if (*entry++ != address) return true;
  }
  PathBuffer buffer;
  return *entry != nullptr || directory_ != current_directory(buffer);
}

Surroundings::Changes Surroundings::changes() const {
  const Surroundings now;
  Changes changes;
  if (now.directory_ != directory_) changes.directory = now.directory_;
  auto& names = changes.variables;
  std::ranges::set_symmetric_difference(entries_, now.entries_, std::back_inserter(names));
  for (std::string& name : names) name.resize(std::min(name.size(), name.find('=')));
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return changes;
}

}  // namespace watchbill::pool
