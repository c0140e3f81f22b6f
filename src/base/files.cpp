#include "base/files.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include "base/descriptor.hpp"

namespace watchbill {

std::optional<std::string> read_file(const Path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return std::nullopt;
  try {
    return read_all(file.get());
  } catch (const std::system_error& error) {
    errno = error.code().value();
    return std::nullopt;
  }
}

void write_atomically(const Path& path, std::string_view contents) {
  const Path partial = path.parent_path() / fmt::format(".{}.partial", path.filename().string());
  try {
    Descriptor file(
        checked(open(partial.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666), "opening"));
    write_all(file.get(), contents);
    checked(close(file.release()), "closing");  // NFS reports a full disk here
    checked(rename(partial.c_str(), path.c_str()), "renaming");
  } catch (const std::system_error& error) {
    unlink(partial.c_str());
    throw std::system_error(error.code(), fmt::format("cannot write {}", path.string()));
  }
}

}  // namespace watchbill
