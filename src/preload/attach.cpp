// Observing a process that was not started with LD_PRELOAD, as a resident or a user's script is
// not. Each library calls the C library through its global offset table, so the hooks are written
// there, where the loader would have put them.
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bitset>
#include <cstring>

#include "preload/hook.hpp"
#include "preload/journal.hpp"
#include "preload/library.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier,performance-no-int-to-ptr)
extern "C" {
[[gnu::visibility("hidden")]] extern watchbill::observe::Hook __start_watchbill_hooks[];
[[gnu::visibility("hidden")]] extern watchbill::observe::Hook __stop_watchbill_hooks[];
}

namespace watchbill::observe {
namespace {

#if defined(__x86_64__)
constexpr std::array<unsigned, 2> address_slots{R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT};
#elif defined(__aarch64__)
constexpr std::array<unsigned, 2> address_slots{R_AARCH64_JUMP_SLOT, R_AARCH64_GLOB_DAT};
#elif defined(__powerpc64__)
constexpr std::array<unsigned, 2> address_slots{R_PPC64_JMP_SLOT, R_PPC64_GLOB_DAT};
#else
#error "this processor's relocations for the global offset table are not listed here"
#endif

void* find_symbol(void* library, const char* name);
Hook symbol_hook{"dlsym", reinterpret_cast<void*>(&find_symbol), reinterpret_cast<void*>(&dlsym)};

// Few of the many names that libraries call begin with the same two letters as a hook's.
std::bitset<1 << 16> beginnings;
std::size_t beginning_of(const char* name) {
  return static_cast<unsigned char>(name[0]) << 8 | static_cast<unsigned char>(name[1]);
}

Hook* hook_named(const char* name) {
  if (*name == '\0' || !beginnings[beginning_of(name)]) return nullptr;
  if (std::strcmp(name, symbol_hook.name) == 0) return &symbol_hook;
  for (Hook& hook : hooks()) {
    if (hook.found != nullptr && std::strcmp(hook.name, name) == 0) return &hook;
  }
  return nullptr;
}

class Library {
 public:
  explicit Library(const dl_phdr_info& info) : base_(info.dlpi_addr) {
    for (const auto& segment : std::span(info.dlpi_phdr, info.dlpi_phnum)) {
      const auto start = base_ + segment.p_vaddr;
      if (segment.p_type == PT_DYNAMIC) dynamic_ = reinterpret_cast<const Elf64_Dyn*>(start);
      if (segment.p_type == PT_GNU_RELRO) {
        const auto page = static_cast<Elf64_Addr>(getpagesize());
        read_only_ = start / page * page;
        read_only_size_ = (start + segment.p_memsz) / page * page - read_only_;
      }
    }
  }

  // Returns false for a library that had been done before.
  bool redirect() {
    if (dynamic_ == nullptr || dynamic_ == _DYNAMIC) return false;
    redirect(table<Elf64_Rela>(DT_JMPREL), 0, value(DT_PLTRELSZ));
    // The first of these are the many that name no symbol.
    redirect(table<Elf64_Rela>(DT_RELA), value(DT_RELACOUNT), value(DT_RELASZ));
    if (unlocked_) mprotect(reinterpret_cast<void*>(read_only_), read_only_size_, PROT_READ);
    return !was_done_;
  }

 private:
  [[nodiscard]] Elf64_Xword value(Elf64_Sxword tag) const {
    for (const auto* entry = dynamic_; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
    return 0;
  }

  // The loader makes these addresses absolute only where it can write to them.
  template <typename Row>
  [[nodiscard]] const Row* table(Elf64_Sxword tag) const {
    const auto address = value(tag);
    return reinterpret_cast<const Row*>(address < base_ ? base_ + address : address);
  }

  void redirect(const Elf64_Rela* rows, std::size_t first, std::size_t bytes) {
    const auto* symbols = table<Elf64_Sym>(DT_SYMTAB);
    const auto* names = table<char>(DT_STRTAB);
    for (std::size_t at = first; at < bytes / sizeof *rows; ++at) {
      const auto& row = rows[at];
      if (std::ranges::count(address_slots, ELF64_R_TYPE(row.r_info)) == 0) continue;
      const auto& symbol = symbols[ELF64_R_SYM(row.r_info)];
      if (symbol.st_shndx != SHN_UNDEF) continue;
      if (const Hook* hook = hook_named(names + symbol.st_name)) {
        write(base_ + row.r_offset, hook->ours);
      }
    }
  }

  void write(Elf64_Addr slot, void* function) {
    was_done_ = was_done_ || *reinterpret_cast<void**>(slot) == function;
    if (slot - read_only_ < read_only_size_) {
      unlocked_ = unlocked_ || mprotect(reinterpret_cast<void*>(read_only_), read_only_size_,
                                        PROT_READ | PROT_WRITE) == 0;
      if (!unlocked_) return;
    }
    __atomic_store_n(reinterpret_cast<void**>(slot), function, __ATOMIC_RELAXED);
  }

  Elf64_Addr base_;
  const Elf64_Dyn* dynamic_ = nullptr;
  Elf64_Addr read_only_ = 0;
  Elf64_Addr read_only_size_ = 0;
  bool unlocked_ = false;
  bool was_done_ = false;
};

// Guarded by the loader's own lock, which dl_iterate_phdr holds.
struct {
  unsigned long long loads = 0;
  unsigned long long unloads = 0;
  std::size_t libraries = 0;
} done;

struct Pass {
  unsigned long long loads = 0;  // that are known to be complete
  std::size_t position = 0;
  bool is_current = false;
};

int count_loads(dl_phdr_info* info, std::size_t /*size*/, void* data) {
  *static_cast<Pass*>(data) = {.loads = info->dlpi_adds,
                               .is_current = info->dlpi_adds == done.loads};
  return 1;
}

int redirect_library(dl_phdr_info* info, std::size_t /*size*/, void* data) {
  auto& pass = *static_cast<Pass*>(data);
  if (info->dlpi_adds != pass.loads) return 1;
  if (info->dlpi_subs != done.unloads) done = {.unloads = info->dlpi_subs};
  done.loads = pass.loads;
  if (pass.position++ < done.libraries) return 0;
  ++done.libraries;
  if (Library(*info).redirect() && observing()) note_loaded(info->dlpi_name);
  return 0;
}

[[gnu::noinline]] void redirect_new_libraries() {
  const SavedErrno saved;
  for (Pass pass; dl_iterate_phdr(count_loads, &pass) != 0 && !pass.is_current;) {
    // dladdr waits for a library that another thread is loading, whose table is not yet filled in.
    Dl_info ignored;
    dladdr(&done, &ignored);
    dl_iterate_phdr(redirect_library, &pass);
  }
}

// Whoever loads a library looks a symbol up before using it, so this is where new ones are found.
// dlopen and dlsym both act for the library that called them, which is why the first has no hook
// and the second must be reached by a tail call.
void* find_symbol(void* library, const char* name) {
  redirect_new_libraries();
  const Hook* hook = library != RTLD_NEXT ? hook_named(name) : nullptr;
  if (hook != nullptr && dlsym(library, name) == hook->found) return hook->ours;
  return dlsym(library, name);
}

}  // namespace

std::span<Hook> hooks() { return {__start_watchbill_hooks, __stop_watchbill_hooks}; }

void attach() {
  void* program = dlopen(nullptr, RTLD_LAZY);
  if (beginnings.any() || dlsym(program, controls_name) != nullptr) return;  // or it is preloaded
  for (Hook& hook : hooks()) {
    // Another library may stand in for the function already, as an I/O profiler does. But an
    // address that is only the program's own stub for the function would lead back to the hook.
    void* first = dlsym(program, hook.name);
    Dl_info where;
    Elf64_Sym* symbol = nullptr;
    if (first != nullptr && first != hook.found &&
        dladdr1(first, &where, reinterpret_cast<void**>(&symbol), RTLD_DL_SYMENT) != 0 &&
        symbol != nullptr && symbol->st_shndx != SHN_UNDEF) {
      hook.found = first;
    }
    beginnings[beginning_of(hook.name)] = true;
  }
  beginnings[beginning_of(symbol_hook.name)] = true;
  redirect_new_libraries();
}

}  // namespace watchbill::observe
// NOLINTEND(bugprone-reserved-identifier,performance-no-int-to-ptr)
