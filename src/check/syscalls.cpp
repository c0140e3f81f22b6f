#include "check/syscalls.hpp"

#include <fcntl.h>
#include <seccomp.h>
#include <unistd.h>

#include <cerrno>
#include <memory>

namespace watchbill::check {
namespace {

struct Syscall {
  const char* name;
  Call call;
  int open_flags = -1;  // the position of its O_ flags
  int at_flags = -1;    // the position of its AT_ flags
};

const std::vector<Syscall>& syscalls() {
  using enum Use;
  const auto path = [](Use use, bool follows = true) {
    return Call{.paths = {{-1, 0, use, follows}}};
  };
  const auto at = [](Use use, bool follows = true) {
    return Call{.paths = {{0, 1, use, follows}}};
  };
  const Call rename_at{.paths = {{0, 1, move_away, false}, {2, 3, move_onto, false}}};
  static const std::vector<Syscall> table = {
      {"open", path(read), 1},
      {"openat", at(read), 2},
      {"creat", path(change)},
      {"execve", path(read)},
      {"execveat", at(read), -1, 4},
      {"stat", path(look)},
      {"lstat", path(look, false)},
      {"newfstatat", at(look), -1, 3},
      {"statx", at(look), -1, 2},
      {"statfs", path(look)},
      {"access", path(look)},
      {"faccessat", at(look)},
      {"faccessat2", at(look), -1, 3},
      {"readlink", path(look, false)},
      {"readlinkat", at(look, false)},
      {"getxattr", path(look)},
      {"lgetxattr", path(look, false)},
      {"listxattr", path(look)},
      {"llistxattr", path(look, false)},
      {"chdir", path(enter)},
      {"fchdir", {.paths = {{0, -1, enter}}}},
      {"truncate", path(change)},
      {"chmod", path(change)},
      {"fchmodat", at(change)},
      {"chown", path(change)},
      {"lchown", path(change, false)},
      {"fchownat", at(change), -1, 4},
      {"utime", path(change)},
      {"utimes", path(change)},
      {"futimesat", at(change)},
      {"utimensat", at(change), -1, 3},
      {"setxattr", path(change)},
      {"lsetxattr", path(change, false)},
      {"removexattr", path(change)},
      {"lremovexattr", path(change, false)},
      {"mkdir", path(create, false)},
      {"mkdirat", at(create, false)},
      {"mknod", path(create, false)},
      {"mknodat", at(create, false)},
      {"symlink", {.paths = {{-1, 1, create, false}}}},
      {"symlinkat", {.paths = {{1, 2, create, false}}}},
      {"link", {.paths = {{-1, 0, read, false}, {-1, 1, create, false}}}},
      {"linkat", {.paths = {{0, 1, read, false}, {2, 3, create, false}}}, -1, 4},
      {"unlink", path(remove, false)},
      {"unlinkat", at(remove, false)},
      {"rmdir", path(remove, false)},
      {"rename", {.paths = {{-1, 0, move_away, false}, {-1, 1, move_onto, false}}}},
      {"renameat", rename_at},
      {"renameat2", rename_at},
      {"write", {.kind = Call::Kind::print}},
      {"writev", {.kind = Call::Kind::print}},
      {"sendfile", {.kind = Call::Kind::print}},
      {"rt_sigreturn", {.kind = Call::Kind::signal_return}},
  };
  return table;
}

}  // namespace

int install_filter() {
  const std::unique_ptr<void, void (*)(void*)> filter(seccomp_init(SCMP_ACT_ALLOW),
                                                      seccomp_release);
  if (!filter) return ENOMEM;
  int failure = 0;
  const auto add = [&](std::uint32_t action, const char* name, std::vector<scmp_arg_cmp> tests) {
    const int number = seccomp_syscall_resolve_name(name);
    if (number < 0 || failure != 0) return;  // not on this processor
    failure = -seccomp_rule_add_array(filter.get(), action, number, tests.size(), tests.data());
  };
  for (unsigned which = 0; const auto& syscall : syscalls()) {
    const auto stop = SCMP_ACT_TRACE(which++);
    if (syscall.call.kind == Call::Kind::print) {
      add(stop, syscall.name, {{0, SCMP_CMP_EQ, STDOUT_FILENO, 0}});
      add(stop, syscall.name, {{0, SCMP_CMP_EQ, STDERR_FILENO, 0}});
    } else {
      add(stop, syscall.name, {});
    }
  }
  // These would reach files unseen. Programs fall back from them, as they must on older kernels.
  for (const char* name : {"openat2", "io_uring_setup", "fchmodat2"}) {
    add(SCMP_ACT_ERRNO(ENOSYS), name, {});
  }
  return failure != 0 ? failure : -seccomp_load(filter.get());
}

Call decode_call(unsigned long which, const Tracee& tracee) {
  const Syscall& syscall = syscalls().at(which);
  Call call = syscall.call;
  if (syscall.at_flags >= 0) {
    const auto flags = tracee.argument(syscall.at_flags);
    if ((flags & AT_SYMLINK_NOFOLLOW) != 0) call.paths[0].follows = false;
    if ((flags & AT_SYMLINK_FOLLOW) != 0) call.paths[0].follows = true;
  }
  if (syscall.open_flags >= 0) {
    const auto flags = tracee.argument(syscall.open_flags);
    const bool exclusive = (flags & O_CREAT) != 0 && (flags & O_EXCL) != 0;
    call.paths[0].follows = (flags & O_NOFOLLOW) == 0 && !exclusive;
    if ((flags & O_PATH) != 0) {
      call.paths[0].use = Use::look;
    } else if (exclusive) {
      call.paths[0].use = Use::create;
    } else if ((flags & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC)) != 0) {
      call.paths[0].use = Use::change;
    }
  }
  return call;
}

}  // namespace watchbill::check
