// Hooks on the calls that ask about a file, or list a directory.
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <unistd.h>

#include <cstring>

#include "preload/hook.hpp"
#include "preload/journal.hpp"

namespace watchbill::observe {
namespace {

// `known` is the status that the call gave, if it gives one.
int looked(int result, int directory, const char* name, const struct stat* known = nullptr) {
  if (!observing()) return result;
  const SavedErrno saved;
  const FullPath path(directory, name);
  if (!path) return result;
  struct stat status;
  if (result == 0 && known != nullptr && !S_ISLNK(known->st_mode)) {
    note_status(Kind::looked, path, known);
  } else {
    const bool is_absent = result != 0 && (saved.value == ENOENT || saved.value == ENOTDIR);
    const bool found = !is_absent && status_of(directory, name, status);
    note_status(Kind::looked, path, found ? &status : nullptr);
  }
  return result;
}

// Programs built for a C library older than 2.33 call these. Later ones hide them from dlsym.
int versioned_status(int directory, const char* name, struct stat* status, int flags) {
  return looked(status_of(directory, name, *status, flags) ? 0 : -1, directory, name, status);
}

ssize_t read_a_link(ssize_t size, int directory, const char* name, const char* target) {
  const SavedErrno saved;
  if (size > 0 && observing()) {
    note(Kind::link, FullPath(directory, name).text(), 0, 0, {target, static_cast<size_t>(size)});
  }
  return size;
}

template <typename Function>
Function* in_python(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

// Python lists every directory that it imports from, but a new file there changes no result.
// `caller` must be in Python itself, which holds no lock here and is about to take the GIL anyway.
bool is_pythons_importer(void* caller) {
  auto* globals = in_python<void*()>("PyEval_GetGlobals");
  Dl_info callers;
  Dl_info pythons;
  if (globals == nullptr || dladdr(caller, &callers) == 0 ||
      dladdr(reinterpret_cast<void*>(globals), &pythons) == 0 ||
      callers.dli_fbase != pythons.dli_fbase) {
    return false;
  }
  const int state = in_python<int()>("PyGILState_Ensure")();
  void* names = globals();
  auto* find = in_python<void*(void*, const char*)>("PyDict_GetItemString");
  void* name = names != nullptr ? find(names, "__name__") : nullptr;
  const char* text =
      name != nullptr ? in_python<const char*(void*)>("PyUnicode_AsUTF8")(name) : nullptr;
  const bool importing = text != nullptr && std::strstr(text, "importlib") != nullptr;
  in_python<void(int)>("PyGILState_Release")(state);
  return importing;
}

// Before the listing, so that whatever it could have missed is later than the time noted.
void listing(int directory, const char* name, void* caller = nullptr) {
  if (!observing()) return;
  const SavedErrno saved;
  const FullPath path(directory, name);
  if (!path || (caller != nullptr && is_pythons_importer(caller))) return;
  struct stat status;
  if (!status_of(directory, name, status)) return note_status(Kind::looked, path, nullptr);
  // The kernel takes the times of files from this clock.
  note(Kind::listed, path.text(), time_now(CLOCK_REALTIME_COARSE), nanoseconds(status.st_mtim));
}

// glob lists directories by calls of its own, unless it is given these.
template <typename Glob>
int observed_glob(Glob* glob, const char* pattern, int flags, void* on_error, glob_t* found) {
  if (!observing() || (flags & GLOB_ALTDIRFUNC) != 0) return glob(pattern, flags, on_error, found);
  found->gl_opendir = [](const char* name) -> void* { return opendir(name); };
  found->gl_readdir = [](void* open) { return readdir(static_cast<DIR*>(open)); };
  found->gl_closedir = [](void* open) { closedir(static_cast<DIR*>(open)); };
  found->gl_stat = [](const char* name, struct stat* status) {
    return versioned_status(AT_FDCWD, name, status, 0);
  };
  found->gl_lstat = [](const char* name, struct stat* status) {
    return versioned_status(AT_FDCWD, name, status, AT_SYMLINK_NOFOLLOW);
  };
  return glob(pattern, flags | GLOB_ALTDIRFUNC, on_error, found);
}

}  // namespace

#define LOOKING_HOOKS(large)                                                                      \
  HOOK(int, stat##large, (const char* name, struct stat* status)) {                               \
    return looked(NEXT(stat##large)(name, status), AT_FDCWD, name, status);                       \
  }                                                                                               \
  HOOK(int, lstat##large, (const char* name, struct stat* status)) {                              \
    return looked(NEXT(lstat##large)(name, status), AT_FDCWD, name, status);                      \
  }                                                                                               \
  HOOK(int, fstatat##large, (int at, const char* name, struct stat* status, int flags)) {         \
    return looked(NEXT(fstatat##large)(at, name, status, flags), at, name, status);               \
  }                                                                                               \
  HOOK(int, __xstat##large, (int, const char* name, struct stat* status)) {                       \
    return versioned_status(AT_FDCWD, name, status, 0);                                           \
  }                                                                                               \
  HOOK(int, __lxstat##large, (int, const char* name, struct stat* status)) {                      \
    return versioned_status(AT_FDCWD, name, status, AT_SYMLINK_NOFOLLOW);                         \
  }                                                                                               \
  HOOK(int, __fxstatat##large, (int, int at, const char* name, struct stat* status, int flags)) { \
    return versioned_status(at, name, status, flags);                                             \
  }                                                                                               \
  HOOK(int, scandir##large, (const char* name, void* found, void* filter, void* order)) {         \
    listing(AT_FDCWD, name);                                                                      \
    return NEXT(scandir##large)(name, found, filter, order);                                      \
  }                                                                                               \
  HOOK(int, glob##large, (const char* pattern, int flags, void* on_error, glob_t* found)) {       \
    return observed_glob(NEXT(glob##large), pattern, flags, on_error, found);                     \
  }

LOOKING_HOOKS()
LOOKING_HOOKS(64)

HOOK(int, statx, (int at, const char* name, int flags, unsigned wanted, void* status)) {
  return looked(NEXT(statx)(at, name, flags, wanted, status), at, name);
}

HOOK(int, access, (const char* name, int mode)) {
  return looked(NEXT(access)(name, mode), AT_FDCWD, name);
}

HOOK(int, eaccess, (const char* name, int mode)) {
  return looked(NEXT(eaccess)(name, mode), AT_FDCWD, name);
}

HOOK(int, faccessat, (int at, const char* name, int mode, int flags)) {
  return looked(NEXT(faccessat)(at, name, mode, flags), at, name);
}

HOOK(ssize_t, readlink, (const char* name, char* target, size_t room)) {
  return read_a_link(NEXT(readlink)(name, target, room), AT_FDCWD, name, target);
}

HOOK(ssize_t, readlinkat, (int at, const char* name, char* target, size_t room)) {
  return read_a_link(NEXT(readlinkat)(at, name, target, room), at, name, target);
}

HOOK(DIR*, opendir, (const char* name)) {
  listing(AT_FDCWD, name, __builtin_return_address(0));
  return NEXT(opendir)(name);
}

HOOK(DIR*, fdopendir, (int descriptor)) {
  listing(descriptor, ".");
  return NEXT(fdopendir)(descriptor);
}

}  // namespace watchbill::observe
