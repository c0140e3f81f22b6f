// Hooks on the calls that make, move and remove names in a directory.
#include <fcntl.h>

#include "preload/hook.hpp"
#include "preload/journal.hpp"

namespace watchbill::observe {
namespace {

int changed(int result, Kind kind, int directory, const char* name) {
  const SavedErrno saved;
  if (result == 0 && observing()) note_change(kind, FullPath(directory, name));
  return result;
}

// A hard link has the contents of its original without reading them.
int linked(int result, int from, const char* original, int to, const char* name) {
  const SavedErrno saved;
  struct stat status;
  if (result == 0 && observing() && status_of(from, original, status)) {
    note_status(Kind::read, FullPath(from, original), &status);
  }
  return changed(result, Kind::created, to, name);
}

template <typename Rename>
int observe_rename(int from, const char* old_name, int to, const char* name, const Rename& rename) {
  if (!observing()) return rename();
  SavedErrno saved;
  struct stat status;
  const bool existed = status_of(to, name, status, AT_SYMLINK_NOFOLLOW);
  errno = saved.value;
  const int result = rename();
  saved.value = errno;
  if (result == 0) {
    note(Kind::renamed, FullPath(from, old_name).text(), existed ? 1 : 0, time_now(),
         FullPath(to, name).text());
  }
  return result;
}

}  // namespace

HOOK(int, mkdir, (const char* name, mode_t mode)) {
  return changed(NEXT(mkdir)(name, mode), Kind::created, AT_FDCWD, name);
}

HOOK(int, mkdirat, (int at, const char* name, mode_t mode)) {
  return changed(NEXT(mkdirat)(at, name, mode), Kind::created, at, name);
}

HOOK(int, mkfifo, (const char* name, mode_t mode)) {
  return changed(NEXT(mkfifo)(name, mode), Kind::created, AT_FDCWD, name);
}

HOOK(int, symlink, (const char* target, const char* name)) {
  return changed(NEXT(symlink)(target, name), Kind::created, AT_FDCWD, name);
}

HOOK(int, symlinkat, (const char* target, int at, const char* name)) {
  return changed(NEXT(symlinkat)(target, at, name), Kind::created, at, name);
}

HOOK(int, link, (const char* original, const char* name)) {
  return linked(NEXT(link)(original, name), AT_FDCWD, original, AT_FDCWD, name);
}

HOOK(int, linkat, (int from, const char* original, int to, const char* name, int flags)) {
  return linked(NEXT(linkat)(from, original, to, name, flags), from, original, to, name);
}

HOOK(int, unlink, (const char* name)) {
  return changed(NEXT(unlink)(name), Kind::deleted, AT_FDCWD, name);
}

HOOK(int, unlinkat, (int at, const char* name, int flags)) {
  return changed(NEXT(unlinkat)(at, name, flags), Kind::deleted, at, name);
}

HOOK(int, rmdir, (const char* name)) {
  return changed(NEXT(rmdir)(name), Kind::deleted, AT_FDCWD, name);
}

HOOK(int, remove, (const char* name)) {
  return changed(NEXT(remove)(name), Kind::deleted, AT_FDCWD, name);
}

HOOK(int, rename, (const char* old_name, const char* name)) {
  return observe_rename(AT_FDCWD, old_name, AT_FDCWD, name,
                        [&] { return NEXT(rename)(old_name, name); });
}

HOOK(int, renameat, (int from, const char* old_name, int to, const char* name)) {
  return observe_rename(from, old_name, to, name,
                        [&] { return NEXT(renameat)(from, old_name, to, name); });
}

HOOK(int, renameat2, (int from, const char* old_name, int to, const char* name, unsigned flags)) {
  return observe_rename(from, old_name, to, name,
                        [&] { return NEXT(renameat2)(from, old_name, to, name, flags); });
}

}  // namespace watchbill::observe
