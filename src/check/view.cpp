#include "check/view.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/descriptor.hpp"

namespace watchbill::check {
namespace {

namespace fs = std::filesystem;

void duplicate(const Path& from, const Path& to) {
  fs::copy_file(from, to);
  fs::last_write_time(to, fs::last_write_time(from));
}

}  // namespace

bool is_within(std::string_view path, std::string_view directory) {
  return !directory.empty() && path.starts_with(directory) &&
         (path.size() == directory.size() || path[directory.size()] == '/');
}

bool is_within_any(std::string_view path, const std::vector<std::string>& directories) {
  return std::ranges::any_of(directories, [&](const auto& each) { return is_within(path, each); });
}

bool View::is_copied(std::string_view path) const {
  return copy != work_dir && is_within(path, work_dir) &&
         !(is_within(scratch, work_dir) && is_within(path, scratch));
}

std::string View::actual(const std::string& path) const {
  return is_copied(path) ? copy + path.substr(work_dir.size()) : path;
}

Resolved View::resolve(std::string_view absolute, bool follow_last) const {
  constexpr int most_links = 40;  // as in the kernel, which is left to report a loop
  Resolved result;
  std::string& path = result.path;
  std::string rest(absolute);
  for (int links = 0; !rest.empty();) {
    const auto slash = std::min(rest.find('/', 1), rest.size());
    const std::string part = rest.substr(0, slash);
    rest.erase(0, slash);
    if (part == "/" || part == "/.") continue;
    if (part == "/..") {
      path.erase(std::min(path.rfind('/'), path.size()));
      continue;
    }
    path += part;
    if (path == "/proc") {  // its links mean something else to us than to the step
      path += rest;
      break;
    }
    if (path == decoy) result.through_decoy = true;
    if (path == decoy || path == copy) path = work_dir;
    result.diverted |= result.through_decoy || is_copied(path);
    if ((rest.empty() && !follow_last) || links == most_links) continue;
    std::array<char, PATH_MAX> target;
    const auto size = readlink(actual(path).c_str(), target.data(), target.size());
    if (size <= 0) continue;
    ++links;
    path.erase(target[0] == '/' ? 0 : path.rfind('/'));
    rest.insert(0, "/" + std::string(target.data(), size));
  }
  if (path.empty()) path = "/";
  return result;
}

void View::make_copy(const std::set<std::string>& left_out) const {
  fs::create_directories(copy);
  const auto options = fs::directory_options::skip_permission_denied;
  for (fs::recursive_directory_iterator entry(work_dir, options), end; entry != end; ++entry) {
    const std::string path = entry->path();
    if (path == scratch || left_out.contains(path)) {
      entry.disable_recursion_pending();
    } else if (entry->is_symlink()) {
      fs::copy_symlink(path, actual(path));
    } else if (entry->is_directory()) {
      fs::create_directory(actual(path));
    } else if (entry->is_regular_file() && link(path.c_str(), actual(path).c_str()) != 0) {
      duplicate(path, actual(path));
    }
  }
}

void View::unshare(const std::string& path) const {
  const Path file = actual(path);
  struct stat status{};
  if (!is_copied(path) || lstat(file.c_str(), &status) != 0) return;
  if (!S_ISREG(status.st_mode) || status.st_nlink == 1) return;
  // Several tracers may get here at once, and a second copy would undo the first one's changes.
  const Descriptor turn(checked(
      open((scratch + "/turn").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600), "opening a lock"));
  [[maybe_unused]] const int locked = TEMP_FAILURE_RETRY(lockf(turn.get(), F_LOCK, 0));
  if (fs::hard_link_count(file) == 1) return;
  const Path own = file.parent_path() / fmt::format(".{}.own", getpid());
  duplicate(file, own);
  fs::rename(own, file);
}

}  // namespace watchbill::check
