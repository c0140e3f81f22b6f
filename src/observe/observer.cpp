#include "observe/observer.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <thread>

#include "base/refusal.hpp"
#include "base/units.hpp"
#include "observe/summary.hpp"

namespace watchbill::observe {
namespace {

void* library_symbol(const Path& package, const char* name) {
  void* library = dlopen((package / library_name).c_str(), RTLD_NOW | RTLD_LOCAL);
  void* symbol = library != nullptr ? dlsym(library, name) : nullptr;
  if (symbol == nullptr) throw Refusal(dlerror(), "install watchbill again");
  return symbol;
}

// Its writer may be in another process, between two instructions. Or it may have been killed there.
bool await_entry(const char* entry) {
  constexpr Seconds patience = 1;
  const auto is_whole = [&] {
    return __atomic_load_n(entry + offsetof(Entry, kind), __ATOMIC_ACQUIRE) != 0;
  };
  if (is_whole()) return true;
  for (const Seconds end = monotonic_now() + patience; !is_whole(); std::this_thread::yield()) {
    if (monotonic_now() > end) return false;
  }
  return true;
}

}  // namespace

int exec_observed(const Path& package, char* const* words) {
  if (std::getenv(directory_variable) == nullptr) return execvp(words[0], words);
  return reinterpret_cast<decltype(&execvp)>(library_symbol(package, "execvp"))(words[0], words);
}

Observer::Observer(const Path& package)
    : controls_(*static_cast<const Controls*>(library_symbol(package, controls_name))) {
  controls_.attach();
}

void Observer::start(const std::optional<std::string>& setting, bool forwards) {
  stop();
  const auto name = fmt::format("watchbill-journal-{}-{:.6f}", getpid(), unix_now());
  file_ = memory_file(name.c_str());
  // Under a low `ulimit -f` or `ulimit -v` there is no memory, and everything goes to the file.
  if (ftruncate(file_.get(), Memory::size) == 0) {
    void* mapped = mmap(nullptr, Memory::size, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
    if (mapped != MAP_FAILED) memory_ = static_cast<Memory*>(mapped);
  }
  if (memory_ != nullptr) {
    memory_->epoch = std::hash<std::string>{}(name);
    const auto place = fmt::format("/proc/{}/fd/{}:{}", getpid(), file_.get(), name);
    setenv(memory_variable, place.c_str(), 1);
  }
  if (setting) setenv(directory_variable, setting->c_str(), 1);
  controls_.restart(memory_);
  owner_ = getpid();
  forwards_ = forwards;
}

void Observer::stop() {
  unsetenv(memory_variable);
  if (memory_ != nullptr) {
    controls_.restart(nullptr);
    munmap(std::exchange(memory_, nullptr), Memory::size);
  }
  // A fork may have closed what it inherited, and given the number to another file.
  is_started() ? file_.close() : static_cast<void>(file_.release());
  owner_ = 0;
  spans_.clear();
}

bool Observer::is_started() const { return owner_ == getpid(); }

Observer::SpanId Observer::begin_span() {
  collect();
  if (memory_ != nullptr) ++memory_->epoch;
  return spans_.insert(spans_.end(), {.overflowed = memory_ == nullptr});
}

Observer::Span Observer::end_span(SpanId span) {
  collect();
  Span ended = std::move(*span);
  spans_.erase(span);
  return ended;
}

void Observer::collect_some() {
  if (!is_started()) return;
  char* const entries = memory_->entries();
  std::uint64_t taken = 0;
  for (std::uint64_t end = memory_->end; true;) {
    const std::uint64_t from = taken;
    const std::uint64_t limit = std::min<std::uint64_t>(end, Memory::room);
    Entry entry{};
    while (taken + sizeof entry <= limit && await_entry(entries + taken)) {
      std::memcpy(&entry, entries + taken, sizeof entry);
      taken += entry.length;
    }
    for (Span& span : spans_) {
      span.overflowed = span.overflowed || end > Memory::room;
      span.lost = span.lost || (taken != end && end <= Memory::room);
    }
    deliver({entries + from, taken - from});
    std::memset(entries + from, 0, std::max(limit, from) - from);
    taken = end;
    if (memory_->end.compare_exchange_strong(end, 0)) return;
  }
}

void Observer::deliver(std::string_view entries) {
  for (Span& span : spans_) span.entries += entries;
  if (!forwards_) return;
  std::string unwritten;
  for_each_entry(entries, [&](const Entry& entry, std::string_view bytes) {
    if (!entry.in_file) unwritten += bytes;
  });
  controls_.append(unwritten.data(), unwritten.size(), true);
}

}  // namespace watchbill::observe
