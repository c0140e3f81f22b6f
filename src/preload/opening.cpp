// Hooks on the calls that open a file.
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "preload/hook.hpp"
#include "preload/journal.hpp"
#include "preload/transfers.hpp"

namespace watchbill::observe {
namespace {

// By the directories that the path passes through after its last "..", however they are spelt.
bool passes_through_step_directory(const FullPath& path) {
  struct stat home;
  if (step_directory().empty() || !status_of(AT_FDCWD, step_directory().data(), home)) return false;
  const auto last_climb = path.text().rfind("/../");
  const std::size_t shortest = last_climb == std::string_view::npos ? 1 : last_climb + 3;
  std::array<char, PATH_MAX> above;
  std::memcpy(above.data(), path.c_str(), path.text().size());
  for (std::size_t end = path.text().size(); end-- > shortest;) {
    if (above[end] != '/') continue;
    above[end] = '\0';
    struct stat status;
    if (status_of(AT_FDCWD, above.data(), status) && status.st_ino == home.st_ino &&
        status.st_dev == home.st_dev) {
      return true;
    }
  }
  return false;
}

// Whether the path seems to be in the step's directory, but leads by a link to a file elsewhere
// that was there before the attempt. `own` is the status of the path's last part.
bool leads_to_an_input(const FullPath& path, const struct stat& own) {
  if (nanoseconds(own.st_mtim) >= attempt_began() || !passes_through_step_directory(path)) {
    return false;
  }
  const auto file =
      static_cast<int>(syscall(SYS_openat, AT_FDCWD, path.c_str(), O_PATH | O_CLOEXEC));
  struct stat status;
  const bool is_file = status_of(file, status) && S_ISREG(status.st_mode);
  const FullPath real(file);
  syscall(SYS_close, file);
  return is_file && real && !real.text().starts_with(step_directory());
}

void note_reading(const FullPath& path, int descriptor, int error, Kind kind = Kind::read) {
  struct stat status;
  if (descriptor >= 0 && status_of(descriptor, status)) {
    note_status(kind, path, &status);
  } else if (descriptor < 0 && (error == ENOENT || error == ENOTDIR)) {
    note_status(Kind::read, path, nullptr);
  }
}

// `open` makes the call, and returns its descriptor. A stream's reads and writes pass no hook.
template <typename Open>
int observe_open(int directory, const char* name, int flags, const Open& open,
                 bool is_stream = false) {
  if (!observing() || (flags & O_TMPFILE) == O_TMPFILE) return open();
  SavedErrno saved;
  const FullPath path(directory, name);
  const bool writes = path && ((flags & O_ACCMODE) != O_RDONLY || (flags & O_CREAT) != 0);
  struct stat before;
  const bool existed = writes && status_of(directory, name, before, AT_SYMLINK_NOFOLLOW);
  if (existed && (flags & O_EXCL) == 0 && leads_to_an_input(path, before)) {
    note_change(Kind::refused, path);
    saved.value = EACCES;
    return -1;
  }
  errno = saved.value;
  const int descriptor = open();
  saved.value = errno;
  if (!path) return descriptor;
  if (existed && !is_stream && (flags & (O_ACCMODE | O_TRUNC)) == O_RDWR && await_use(descriptor)) {
    note_reading(path, descriptor, 0, Kind::looked);
    return descriptor;
  }
  if (writes && descriptor >= 0) note_change(existed ? Kind::modified : Kind::created, path);
  if (!writes || ((flags & O_ACCMODE) != O_WRONLY && (flags & (O_TRUNC | O_EXCL)) == 0)) {
    note_reading(path, descriptor, saved.value);
  }
  return descriptor;
}

template <typename Open>
FILE* observe_stream(const char* name, const char* mode, const Open& open) {
  int flags = std::strchr(mode, '+') != nullptr ? O_RDWR : *mode == 'r' ? O_RDONLY : O_WRONLY;
  if (*mode != 'r') flags |= O_CREAT | (*mode == 'w' ? O_TRUNC : 0);
  FILE* stream = nullptr;
  observe_open(
      AT_FDCWD, name, flags,
      [&] {
        stream = open();
        return stream != nullptr ? fileno(stream) : -1;
      },
      true);
  return stream;
}

mode_t mode_among(int flags, va_list rest) {
  return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
}

int made_temporary(int descriptor, const char* name) {
  const SavedErrno saved;
  if (descriptor >= 0 && observing()) note_change(Kind::created, FullPath(AT_FDCWD, name));
  return descriptor;
}

}  // namespace

// Each function has a twin for large files, whose name has "64" in it. Those that end in "_2" are
// what programs built with _FORTIFY_SOURCE call.
#define OPENING_HOOKS(large)                                                                  \
  HOOK(int, open##large, (const char* name, int flags, ...)) {                                \
    va_list rest;                                                                             \
    va_start(rest, flags);                                                                    \
    const mode_t mode = mode_among(flags, rest);                                              \
    va_end(rest);                                                                             \
    return observe_open(AT_FDCWD, name, flags,                                                \
                        [&] { return NEXT(open##large)(name, flags, mode); });                \
  }                                                                                           \
  HOOK(int, openat##large, (int at, const char* name, int flags, ...)) {                      \
    va_list rest;                                                                             \
    va_start(rest, flags);                                                                    \
    const mode_t mode = mode_among(flags, rest);                                              \
    va_end(rest);                                                                             \
    return observe_open(at, name, flags,                                                      \
                        [&] { return NEXT(openat##large)(at, name, flags, mode); });          \
  }                                                                                           \
  HOOK(int, __open##large##_2, (const char* name, int flags)) {                               \
    return ours_open##large(name, flags, 0);                                                  \
  }                                                                                           \
  HOOK(int, __openat##large##_2, (int at, const char* name, int flags)) {                     \
    return ours_openat##large(at, name, flags, 0);                                            \
  }                                                                                           \
  HOOK(int, creat##large, (const char* name, mode_t mode)) {                                  \
    return ours_open##large(name, O_WRONLY | O_CREAT | O_TRUNC, mode);                        \
  }                                                                                           \
  HOOK(int, truncate##large, (const char* name, off_t size)) {                                \
    return observe_open(AT_FDCWD, name, O_WRONLY,                                             \
                        [&] { return NEXT(truncate##large)(name, size); });                   \
  }                                                                                           \
  HOOK(FILE*, fopen##large, (const char* name, const char* mode)) {                           \
    return observe_stream(name, mode, [&] { return NEXT(fopen##large)(name, mode); });        \
  }                                                                                           \
  HOOK(FILE*, freopen##large, (const char* name, const char* mode, FILE* old)) {              \
    return observe_stream(name, mode, [&] { return NEXT(freopen##large)(name, mode, old); }); \
  }                                                                                           \
  HOOK(int, mkstemp##large, (char* name)) {                                                   \
    return made_temporary(NEXT(mkstemp##large)(name), name);                                  \
  }                                                                                           \
  HOOK(int, mkostemp##large, (char* name, int flags)) {                                       \
    return made_temporary(NEXT(mkostemp##large)(name, flags), name);                          \
  }                                                                                           \
  HOOK(int, mkstemps##large, (char* name, int suffix)) {                                      \
    return made_temporary(NEXT(mkstemps##large)(name, suffix), name);                         \
  }                                                                                           \
  HOOK(int, mkostemps##large, (char* name, int suffix, int flags)) {                          \
    return made_temporary(NEXT(mkostemps##large)(name, suffix, flags), name);                 \
  }

OPENING_HOOKS()
OPENING_HOOKS(64)

HOOK(char*, mkdtemp, (char* name)) {
  char* made = NEXT(mkdtemp)(name);
  made_temporary(made != nullptr ? 0 : -1, name);
  return made;
}

}  // namespace watchbill::observe
