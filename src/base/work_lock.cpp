#include "base/work_lock.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <cstring>

#include "base/host.hpp"
#include "base/refusal.hpp"

namespace watchbill {
namespace {

constexpr const char* lock_name = ".watchbill.lock";

// POSIX locks rather than flock: forked residents must not inherit it, and NFS passes them on.
struct flock whole_file() { return {.l_type = F_WRLCK, .l_whence = SEEK_SET}; }

}  // namespace

std::string this_process() { return fmt::format("process {} on {}", getpid(), host_name()); }

WorkLock::WorkLock(const Path& work_dir) {
  std::error_code problem;
  std::filesystem::create_directories(work_dir, problem);
  file_ = Descriptor(open((work_dir / lock_name).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!file_) {
    throw Refusal(fmt::format("cannot write in the work directory {}: {}", work_dir.string(),
                              problem ? problem.message() : std::strerror(errno)),
                  "choose a directory that you can write to");
  }
  auto lock = whole_file();
  if (fcntl(file_.get(), F_SETLK, &lock) < 0) {
    if (errno != EAGAIN && errno != EACCES) {
      throw Refusal(fmt::format("cannot lock {}: {}", work_dir.string(), std::strerror(errno)),
                    "use a file system that supports locks (on Lustre, the 'flock' mount option)");
    }
    throw Refusal(
        fmt::format("{} is in use by another run: {}", work_dir.string(), read_all(file_.get())),
        "wait for that run, end it, or use another work directory; if srun or mpiexec started "
        "several copies, leave it out: watchbill reaches the other nodes by itself");
  }
  checked(ftruncate(file_.get(), 0), "writing the lock");
  write_all(file_.get(), this_process());
}

std::optional<std::string> WorkLock::owner(const Path& work_dir) {
  const Descriptor file(open((work_dir / lock_name).c_str(), O_RDONLY | O_CLOEXEC));
  auto lock = whole_file();
  if (!file || fcntl(file.get(), F_GETLK, &lock) < 0 || lock.l_type == F_UNLCK) return std::nullopt;
  return read_all(file.get());
}

}  // namespace watchbill
