// These hooks also notice a write that failed for want of room, whether or not the program does.
#include "preload/transfers.hpp"

#include <stdio_ext.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cstdio>

#include "preload/hook.hpp"
#include "preload/journal.hpp"

namespace watchbill::observe {
namespace {

enum Use : char { reading = 1, writing = 2 };
std::array<std::atomic<char>, 1024> awaited{};  // by descriptor

bool is_first(Use use, int descriptor) {
  if (descriptor < 0 || descriptor >= std::ssize(awaited)) return false;
  auto& uses = awaited[descriptor];
  return (uses.load(std::memory_order_relaxed) & use) != 0 &&
         (uses.fetch_and(static_cast<char>(~use)) & use) != 0;
}

[[gnu::noinline]] void note_use(Use use, int descriptor) {
  const SavedErrno saved;
  struct stat status;
  if (!observing() || !status_of(descriptor, status)) return;
  const FullPath path(descriptor);
  use == reading ? note_status(Kind::read, path, &status) : note_change(Kind::modified, path);
}

ssize_t did_read(ssize_t result, int descriptor) {
  if (is_first(reading, descriptor)) note_use(reading, descriptor);
  return result;
}

bool is_out_of_room() { return errno == ENOSPC || errno == EDQUOT || errno == EFBIG; }

template <typename Result>
Result checked_room(Result result, int descriptor) {
  if (result < 0 && is_out_of_room() && observing()) {
    const SavedErrno saved;
    note_change(Kind::cut_short, FullPath(descriptor));
  }
  return result;
}

ssize_t wrote(ssize_t result, int descriptor) {
  if (is_first(writing, descriptor)) note_use(writing, descriptor);
  return checked_room(result, descriptor);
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

bool await_use(int descriptor) {
  if (descriptor < 0 || descriptor >= std::ssize(awaited)) return false;
  awaited[descriptor] = reading | writing;
  return true;
}

HOOK(ssize_t, read, (int file, void* data, size_t size)) {
  return did_read(NEXT(read)(file, data, size), file);
}

HOOK(ssize_t, pread, (int file, void* data, size_t size, off_t at)) {
  return did_read(NEXT(pread)(file, data, size, at), file);
}

HOOK(ssize_t, pread64, (int file, void* data, size_t size, off_t at)) {
  return did_read(NEXT(pread64)(file, data, size, at), file);
}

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

HOOK(int, fsync, (int file)) { return checked_room(NEXT(fsync)(file), file); }

// NFS reports a full disk only here, when the descriptor's path can no longer be had.
HOOK(int, close, (int file)) {
  if (file >= 0 && file < std::ssize(awaited) && awaited[file] != 0) awaited[file] = 0;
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
