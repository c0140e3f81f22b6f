#include "preload/library.hpp"

#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "preload/hook.hpp"
#include "preload/journal.hpp"

namespace watchbill::observe {
namespace {

const char* own_path = "";
bool is_preloaded = false;

// The loader opens libraries by calls of its own. A program may load more at any time.
[[gnu::destructor]] void note_libraries() {
  if (!is_preloaded || !observing()) return;
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t, void*) {
        note_loaded(library->dlpi_name);
        return 0;
      },
      nullptr);
}

[[gnu::constructor]] void begin() {
  const SavedErrno saved;
  Dl_info own;
  if (dladdr(static_cast<void*>(&own_path), &own) != 0) own_path = own.dli_fname;
  const char* preloaded = std::getenv("LD_PRELOAD");
  is_preloaded = preloaded != nullptr && std::strstr(preloaded, own_path) != nullptr;
  for (Hook& hook : hooks()) hook.next();  // now, since dlsym is not safe in every place
  open_journal();
  if (!is_preloaded || !observing()) return;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* program = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  note(Kind::started, FullPath(AT_FDCWD, program).text());
  note_loaded(program);
  std::array<char, PATH_MAX> interpreter{};  // if the program is a script
  syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", interpreter.data(), interpreter.size() - 1);
  note_loaded(interpreter.data());
  note_libraries();
}

// For system() and the like, which pass the environment on without calling a hook.
void restart(Memory* memory) {
  restart_journal(memory);
  const char* theirs = std::getenv("LD_PRELOAD");
  std::array<char, std::size_t{4} * PATH_MAX> entry;
  write_preload(entry.data(), entry.size(), theirs != nullptr ? theirs : "");
  setenv("LD_PRELOAD", std::strchr(entry.data(), '=') + 1, 1);
}

}  // namespace

void note_loaded(const char* name) {
  struct stat status;
  if (std::strcmp(name, own_path) != 0 && status_of(AT_FDCWD, name, status)) {
    note_status(Kind::read, FullPath(AT_FDCWD, name), &status);
  }
}

const char* preloadable_path() { return std::strpbrk(own_path, " :") == nullptr ? own_path : ""; }

void write_preload(char* entry, std::size_t room, const char* theirs) {
  const char* ours = std::strstr(theirs, library_name) == nullptr ? preloadable_path() : "";
  const bool both = *theirs != '\0' && *ours != '\0';
  std::snprintf(entry, room, "LD_PRELOAD=%s%s%s", theirs, both ? ":" : "", ours);
}

extern "C" {

[[gnu::visibility("default")]] Controls watchbill_observer{
    .attach = attach,
    .restart = restart,
    .pause = pause_journal,
    .append = append_entries,
    .note = [](const char* text, std::size_t size) {
      if (observing()) note(Kind::note, {text, size});
    }};

// A program built with AddressSanitizer would otherwise refuse to start after another library.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
[[gnu::visibility("default")]] const char* __asan_default_options() {
  return "verify_asan_link_order=0";
}
}

}  // namespace watchbill::observe
