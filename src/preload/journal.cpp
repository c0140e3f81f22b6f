#include "preload/journal.hpp"

#include <alloca.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

#include "preload/hook.hpp"

namespace watchbill::observe {
namespace {

using Text = std::array<char, PATH_MAX + 128>;

// They differ from node to node and change with every upgrade, though no result does.
constexpr std::array<std::string_view, 16> system_directories{
    "/proc/",      "/sys/",         "/dev/",          "/etc/",       "/run/",     "/lib/",
    "/lib64/",     "/usr/lib/",     "/usr/lib64/",    "/usr/share/", "/var/run/", "/var/spool/",
    "/var/cache/", "/var/lib/sss/", "/var/lib/misc/", "/memfd:"};

Memory* memory = nullptr;
bool watches_python = false;
Text directory_entry{};
Text memory_entry{};
Text file_path{};
std::string_view home;
std::int64_t began = 0;

// The program may close any descriptor, or give its number to another file.
struct {
  int descriptor = -1;
  ino_t inode = 0;
} journal_file;

std::array<std::uint64_t, 1024> recently_noted{};
[[gnu::tls_model("initial-exec")]] thread_local bool paused = false;

int open_directly(const char* path, int flags) {
  return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0666));
}

std::size_t read_link(const char* path, char* target, std::size_t room) {
  return std::max(0L, syscall(SYS_readlinkat, AT_FDCWD, path, target, room));
}

std::size_t path_of(int descriptor, char* path, std::size_t room) {
  if (descriptor == AT_FDCWD) return std::max(1L, syscall(SYS_getcwd, path, room)) - 1;
  std::array<char, 32> link;
  std::snprintf(link.data(), link.size(), "/proc/self/fd/%d", descriptor);
  return read_link(link.data(), path, room);
}

bool append_to_file(const char* entries, std::size_t size) {
  if (file_path[0] == '\0') return false;
  struct stat status;
  int file = journal_file.descriptor;
  if (file < 0 || !status_of(file, status) || status.st_ino != journal_file.inode) {
    constexpr int out_of_the_way = 200;  // shell scripts choose low numbers for themselves
    const int opened = open_directly(file_path.data(), O_WRONLY | O_APPEND | O_CREAT);
    file = fcntl(opened, F_DUPFD_CLOEXEC, out_of_the_way);
    if (file < 0) {
      file = opened;
    } else {
      syscall(SYS_close, opened);
    }
    if (!status_of(file, status)) return false;
    journal_file = {file, status.st_ino};
  }
  return syscall(SYS_write, file, entries, size) == static_cast<long>(size);
}

// The kind goes in last, since the reader takes that to mean that the entry is whole.
bool append_to_memory(const char* text, std::size_t size) {
  if (memory == nullptr) return false;
  const auto at = memory->end.fetch_add(size);
  if (at + size > Memory::room) return false;
  Entry first;
  std::memcpy(&first, text, sizeof first);
  const Kind kind = first.kind;
  first.kind = Kind::unfinished;
  char* place = memory->entries() + at;
  std::memcpy(place, &first, sizeof first);
  std::memcpy(place + sizeof first, text + sizeof first, size - sizeof first);
  __atomic_store_n(place + offsetof(Entry, kind), static_cast<char>(kind), __ATOMIC_RELEASE);
  return true;
}

bool is_repeat(const char* entry, std::size_t size) {
  std::uint64_t hash = memory != nullptr ? memory->epoch.load(std::memory_order_relaxed) : 0;
  for (std::size_t at = 0; at < size; at += sizeof hash) {
    std::uint64_t word = 0;
    std::memcpy(&word, entry + at, sizeof word);
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    hash ^= hash >> 29;
  }
  auto& slot = recently_noted[hash % recently_noted.size()];
  return __atomic_exchange_n(&slot, hash, __ATOMIC_RELAXED) == hash;
}

// Returns the value.
const char* copy_variable(const char* name, Text& entry) {
  const char* value = std::getenv(name);
  entry[0] = '\0';
  if (value == nullptr || std::strchr(value, ':') == nullptr) return nullptr;
  std::snprintf(entry.data(), entry.size(), "%s=%s", name, value);
  return entry.data() + std::strlen(name) + 1;
}

void find_directory() {
  file_path[0] = '\0';
  home = {};
  journal_file = {};
  const char* value = copy_variable(directory_variable, directory_entry);
  if (value == nullptr) return;
  began = std::strtoll(value, nullptr, 10);
  home = std::strchr(value, ':') + 1;
  utsname host;
  uname(&host);
  std::snprintf(file_path.data(), file_path.size(), "%s%s%s", home.data(), file_prefix,
                host.nodename);
}

// On another node the same path may lead anywhere, so the name is checked before it is opened.
Memory* find_memory(const char* value) {
  const char* name = std::strchr(value, ':') + 1;
  std::array<char, 128> path;
  std::array<char, 128> target{};
  std::snprintf(path.data(), path.size(), "%.*s", static_cast<int>(name - value - 1), value);
  read_link(path.data(), target.data(), target.size() - 1);
  if (!std::string_view(target.data()).starts_with("/memfd:") || *name == '\0' ||
      std::strstr(target.data(), name) == nullptr) {
    return nullptr;
  }
  const int file = open_directly(path.data(), O_RDWR);
  void* mapped = mmap(nullptr, Memory::size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  syscall(SYS_close, file);
  return mapped == MAP_FAILED ? nullptr : static_cast<Memory*>(mapped);
}

}  // namespace

bool observing() { return (memory != nullptr || file_path[0] != '\0') && !paused; }

FullPath::FullPath(int directory, const char* path) {
  if (path == nullptr || *path == '\0') return;
  std::size_t size = 0;
  if (*path != '/') {
    size = path_of(directory, text_.data(), text_.size() - 2);
    if (size == 0 || text_[0] != '/') return;
    if (size > 1) text_[size++] = '/';
    while (path[0] == '.' && path[1] == '/') path += 2;
    if (path[0] == '.' && path[1] == '\0') ++path;
  }
  const std::size_t length = std::strlen(path);
  if (size + length + 2 > text_.size()) return;
  std::memcpy(text_.data() + size, path, length);
  for (size += length; size > 1 && text_[size - 1] == '/';) --size;
  text_[size] = '/';
  const std::string_view inside(text_.data(), size + 1);
  const bool is_systems = std::ranges::any_of(system_directories, [&](std::string_view each) {
    return inside[1] == each[1] && inside.starts_with(each);
  });
  text_[size] = '\0';
  if (!is_systems) size_ = size;
}

FullPath::FullPath(int descriptor) : FullPath(descriptor, ".") {}

void note(Kind kind, std::string_view text, std::int64_t size, std::int64_t time,
          std::string_view second) {
  const std::size_t length = (sizeof(Entry) + text.size() + second.size() + 2 + 7) / 8 * 8;
  if (text.empty() || length > std::size_t{4} * PATH_MAX) return;
  char* buffer = static_cast<char*>(alloca(length));
  std::memset(buffer, 0, length);
  auto* entry = reinterpret_cast<Entry*>(buffer);
  entry->length = length;
  entry->kind = kind;
  entry->remote = memory == nullptr;
  entry->size = size;
  entry->time = time;
  std::ranges::copy(second, std::ranges::copy(text, buffer + sizeof(Entry)).out + 1);
  if (!is_change(kind) && is_repeat(buffer, length)) return;
  // A step that only empties its directory must not find a new file there.
  if (is_change(kind) && (kind != Kind::deleted || journal_file.descriptor >= 0)) {
    entry->in_file = true;
    entry->in_file = append_to_file(buffer, length);
  }
  if (!append_to_memory(buffer, length) && !entry->in_file) append_to_file(buffer, length);
}

void note_status(Kind kind, const FullPath& path, const struct stat* status) {
  if (status == nullptr) return note(Kind::absent, path.text());
  if (!S_ISREG(status->st_mode)) return note(Kind::present, path.text());
  if (watches_python && path.text().ends_with(".py")) kind = Kind::source;
  note(kind, path.text(), status->st_size, nanoseconds(status->st_mtim));
}

void note_change(Kind kind, const FullPath& path) { note(kind, path.text(), 0, time_now()); }

bool status_of(int directory, const char* path, struct stat& status, int flags) {
  return syscall(SYS_newfstatat, directory, path, &status, flags) == 0;
}

bool status_of(int descriptor, struct stat& status) {
  return syscall(SYS_fstat, descriptor, &status) == 0;
}

std::int64_t nanoseconds(const timespec& time) {
  return std::int64_t{time.tv_sec} * 1'000'000'000 + time.tv_nsec;
}

std::int64_t time_now(clockid_t clock) {
  timespec now;
  clock_gettime(clock, &now);
  return nanoseconds(now);
}

const char* directory_setting() { return directory_entry.data(); }
const char* memory_setting() { return memory_entry.data(); }
std::string_view step_directory() { return home; }
std::int64_t attempt_began() { return began; }

void open_journal() {
  find_directory();
  if (const char* value = copy_variable(memory_variable, memory_entry)) memory = find_memory(value);
}

void restart_journal(Memory* given) {
  find_directory();
  copy_variable(memory_variable, memory_entry);
  memory = given;
  watches_python = true;
}

bool pause_journal(bool pause) {
  const bool before = paused;
  paused = pause;
  return before;
}

void append_entries(const char* entries, std::size_t size, bool to_file) {
  const SavedErrno saved;
  if (size == 0 || (!to_file && append_to_memory(entries, size))) return;
  append_to_file(entries, size);
}

}  // namespace watchbill::observe
