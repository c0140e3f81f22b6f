// Hooks that notice a write which failed for want of room, whether or not the program does.
#include <stdio_ext.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cstdio>

#include "preload/hook.hpp"
#include "preload/journal.hpp"

namespace watchbill::observe {
namespace {

bool is_out_of_room() { return errno == ENOSPC || errno == EDQUOT || errno == EFBIG; }

template <typename Result>
Result wrote(Result result, int descriptor) {
  if (result < 0 && is_out_of_room() && observing()) {
    const SavedErrno saved;
    note_change(Kind::cut_short, FullPath(descriptor));
  }
  return result;
}

// A stream's writes are the C library's own, and so pass no hook. But it remembers a failure.
// Returns whether the stream's last flush, which is made here, went well.
bool check_stream(FILE* stream) {
  if (const SavedErrno saved; __fwriting(stream) == 0 || fileno(stream) < 0) return true;
  const bool flushed = std::fflush(stream) == 0;
  const SavedErrno saved;
  if (std::ferror(stream) != 0) note_change(Kind::cut_short, FullPath(fileno(stream)));
  return flushed;
}

// The C library flushes what a program left open only after this, and tells nobody if that fails.
[[gnu::destructor]] void check_streams_left_open() {
  if (!observing()) return;
  auto* const* streams = static_cast<FILE**>(dlsym(RTLD_DEFAULT, "_IO_list_all"));
  for (FILE* stream = streams != nullptr ? *streams : nullptr; stream != nullptr;) {
    if (ftrylockfile(stream) == 0) {
      check_stream(stream);
      funlockfile(stream);
    }
    stream = stream->_chain;
  }
}

}  // namespace

HOOK(ssize_t, write, (int file, const void* data, size_t size)) {
  return wrote(NEXT(write)(file, data, size), file);
}

HOOK(ssize_t, writev, (int file, const iovec* parts, int count)) {
  return wrote(NEXT(writev)(file, parts, count), file);
}

HOOK(ssize_t, pwrite, (int file, const void* data, size_t size, off_t at)) {
  return wrote(NEXT(pwrite)(file, data, size, at), file);
}

HOOK(ssize_t, pwrite64, (int file, const void* data, size_t size, off_t at)) {
  return wrote(NEXT(pwrite64)(file, data, size, at), file);
}

HOOK(int, fsync, (int file)) { return wrote(NEXT(fsync)(file), file); }

// NFS reports a full disk only here, when the descriptor's path can no longer be had.
HOOK(int, close, (int file)) {
  const int result = NEXT(close)(file);
  if (result < 0 && is_out_of_room() && observing()) {
    const SavedErrno saved;
    note(Kind::cut_short, "a file that it closed", 0, time_now());
  }
  return result;
}

HOOK(int, fclose, (FILE * stream)) {
  if (!observing() || check_stream(stream)) return NEXT(fclose)(stream);
  const SavedErrno saved;
  NEXT(fclose)(stream);
  return EOF;
}

}  // namespace watchbill::observe
