// The file system as a checked step sees it. The step keeps the paths that it was set up with, but
// those in the work directory lead to a throwaway copy. Its working directory is a decoy that leads
// there too, so a step that relies on it is caught, and still runs to its end.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/fields.hpp"
#include "base/files.hpp"

namespace watchbill::check {

// Whether the path is the directory or lies below it. Both are absolute and normal.
bool is_within(std::string_view path, std::string_view directory);
bool is_within_any(std::string_view path, const std::vector<std::string>& directories);

struct Resolved {
  std::string path;  // as the step knows it: absolute, with no links and no dots
  bool through_decoy = false;
  bool diverted = false;  // the kernel must be given `actual(path)` instead
};

struct View {
  std::string work_dir;
  std::string copy;  // the work directory itself, if that was set up only to be checked
  std::string decoy;
  std::string scratch;  // holds both, and may lie in the work directory
  FIELDS(View, work_dir, copy, decoy, scratch)

  [[nodiscard]] Resolved resolve(std::string_view absolute, bool follow_last) const;
  [[nodiscard]] std::string actual(const std::string& path) const;

  // Fills the copy with hard links, except to the paths left out.
  void make_copy(const std::set<std::string>& left_out) const;

  // Before a change to a file: gives the copy its own. Throws std::system_error.
  void unshare(const std::string& path) const;

 private:
  [[nodiscard]] bool is_copied(std::string_view path) const;
};

}  // namespace watchbill::check
