// Standing in for functions of the C library.
//
// This folder is libwatchbill-observe.so, which is loaded into users' programs. So it needs only
// the C library, and its hooks keep errno, take no lock and allocate nothing: they may be called
// in a signal handler, or between vfork and exec.
#pragma once

#include <dlfcn.h>

#include <cerrno>
#include <span>

namespace watchbill::observe {

struct Hook {
  const char* name;
  void* ours;
  void* found;  // the function that ours stands in for

  void* next() {
    if (found == nullptr) {
      const int saved = errno;
      found = dlsym(RTLD_NEXT, name);
      errno = saved;
    }
    return found;
  }
};

std::span<Hook> hooks();

// Keeps errno as it is until the end of the scope.
struct SavedErrno {
  int value = errno;
  ~SavedErrno() { errno = value; }
};

}  // namespace watchbill::observe

// Begins the definition of the C function `name`, under another name in C++, so that the system's
// headers cannot disagree with it. The linker gathers all hooks into one table.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define HOOK(Result, name, parameters)                                                    \
  extern "C" [[gnu::visibility("default")]] Result ours_##name parameters __asm__(#name); \
  [[gnu::section("watchbill_hooks"), gnu::used, gnu::aligned(8)]] Hook hook_##name{       \
      #name, reinterpret_cast<void*>(&ours_##name), nullptr};                             \
  Result ours_##name parameters
// NOLINTEND(bugprone-macro-parentheses)

#define NEXT(name) (reinterpret_cast<decltype(&ours_##name)>(hook_##name.next()))
