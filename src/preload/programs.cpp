// Hooks on the calls that start a program. Each notes it, and has it load this library too, even if
// the caller gives it an environment of its own.
#include <alloca.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "preload/hook.hpp"
#include "preload/journal.hpp"
#include "preload/library.hpp"

namespace watchbill::observe {
namespace {

using Words = char* const*;

bool sets(const char* entry, std::string_view name) {
  return std::string_view(entry).starts_with(name) && entry[name.size()] == '=';
}

// Returns whether it can be run.
bool note_program(const char* name) {
  const FullPath path(AT_FDCWD, name);
  struct stat status;
  const bool found = status_of(AT_FDCWD, name, status);
  note_status(Kind::read, path, found ? &status : nullptr);
  if (!found || !S_ISREG(status.st_mode) || syscall(SYS_faccessat, AT_FDCWD, name, X_OK) != 0) {
    return false;
  }
  note(Kind::program, path.text());
  return true;
}

// Leaves the program's path in `found`.
void search_for_program(const char* name, std::array<char, PATH_MAX>& found) {
  const char* rest = std::getenv("PATH");
  for (rest = rest != nullptr ? rest : "/bin:/usr/bin";; ++rest) {
    const auto length = static_cast<int>(std::strcspn(rest, ":"));
    std::snprintf(found.data(), found.size(), "%.*s%s%s", length, rest, length > 0 ? "/" : "",
                  name);
    rest += length;
    if (note_program(found.data()) || *rest == '\0') return;
  }
}

// `start` makes the call with the environment that it is given, and returns 0 if it went well.
template <typename Start>
int observe_start(const char* name, bool searches, Words given, const Start& start) {
  if (!observing() || name == nullptr) return start(given);
  SavedErrno saved;
  std::array<char, PATH_MAX> found;
  if (searches && std::strchr(name, '/') == nullptr) {
    search_for_program(name, found);
    name = found.data();
  } else {
    note_program(name);
  }

  std::size_t count = 0;
  while (given != nullptr && given[count] != nullptr) ++count;
  auto** environment = static_cast<const char**>(alloca((count + 4) * sizeof(char*)));
  const char** end = environment;
  const char* theirs = "";
  for (std::size_t i = 0; i < count; ++i) {
    if (sets(given[i], "LD_PRELOAD")) {
      theirs = std::strchr(given[i], '=') + 1;
    } else if (!sets(given[i], directory_variable) && !sets(given[i], memory_variable)) {
      *end++ = given[i];
    }
  }
  const std::size_t room = std::strlen(theirs) + std::strlen(preloadable_path()) + 16;
  char* preload = static_cast<char*>(alloca(room));
  write_preload(preload, room, theirs);
  for (const char* entry :
       {static_cast<const char*>(preload), directory_setting(), memory_setting()}) {
    if (*entry != '\0') *end++ = entry;
  }
  *end = nullptr;

  errno = saved.value;
  const int result = start(const_cast<Words>(environment));
  saved.value = errno;
  if (result != 0) note(Kind::started, FullPath(AT_FDCWD, name).text());  // so nothing was missed
  return result;
}

}  // namespace

HOOK(int, execve, (const char* name, Words arguments, Words given)) {
  return observe_start(name, false, given, [&](Words environment) {
    return NEXT(execve)(name, arguments, environment);
  });
}

HOOK(int, execvpe, (const char* name, Words arguments, Words given)) {
  return observe_start(name, true, given, [&](Words environment) {
    return NEXT(execvpe)(name, arguments, environment);
  });
}

HOOK(int, execv, (const char* name, Words arguments)) {
  return ours_execve(name, arguments, environ);
}

HOOK(int, execvp, (const char* name, Words arguments)) {
  return ours_execvpe(name, arguments, environ);
}

HOOK(int, posix_spawn,
     (pid_t * child, const char* name, void* actions, void* options, Words arguments,
      Words given)) {
  return observe_start(name, false, given, [&](Words environment) {
    return NEXT(posix_spawn)(child, name, actions, options, arguments, environment);
  });
}

HOOK(int, posix_spawnp,
     (pid_t * child, const char* name, void* actions, void* options, Words arguments,
      Words given)) {
  return observe_start(name, true, given, [&](Words environment) {
    return NEXT(posix_spawnp)(child, name, actions, options, arguments, environment);
  });
}

}  // namespace watchbill::observe
