#include "check/observer.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/host.hpp"

namespace watchbill::check {
namespace {

std::string link_of(pid_t thread, const std::string& name) {
  std::error_code gone;
  return std::filesystem::read_symlink(fmt::format("/proc/{}/{}", thread, name), gone);
}

Presence presence_of(const std::string& path) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) return Presence::missing;
  return S_ISDIR(status.st_mode) ? Presence::directory : Presence::file;
}

}  // namespace

Observer::Observer(const TracerAssignment& assignment, int stacks, pid_t root)
    : view_(assignment.surroundings.view),
      rules_(assignment.surroundings, assignment.territory),
      notebook_(fmt::format("{}/{}.{}.jsonl", assignment.notebooks, host_name(), getpid()),
                stacks) {
  threads_[root] = {.process = root, .in_python = stacks >= 0};
  fstat(STDOUT_FILENO, streams_.data());
  fstat(STDERR_FILENO, &streams_[1]);
}

void Observer::on_birth(pid_t parent, pid_t child) {
  Thread born = threads_[parent];
  if (born.in_python && born.in_user_code) {
    born.origin = notebook_.ask_for_stack(born.process, parent);
  }
  if (access(fmt::format("/proc/{}/task/{}", born.process, child).c_str(), F_OK) != 0) {
    born.process = child;
    born.in_python = false;
  }
  born.pending.reset();
  threads_[child] = std::move(born);
}

void Observer::on_exec(pid_t thread, pid_t former) {
  if (former != thread) on_death(former);
  Thread& replaced = threads_[thread];
  replaced.in_python = false;
  replaced.program = Path(link_of(thread, "exe")).filename();
  replaced.pending.reset();
}

void Observer::on_death(pid_t thread) { threads_.erase(thread); }

bool Observer::may_deliver(pid_t thread, int signal) {
  return signal != stack_signal || notebook_.begin_stack(thread);
}

void Observer::note(pid_t id, NotebookEntry entry) {
  const Thread& thread = threads_[id];
  if (!notebook_.is_new(entry.kind, entry.subject)) return;
  if (entry.kind != "wrote" && entry.kind != "draft") {
    entry.piece = thread.piece;
    if (!thread.program.empty()) entry.program = thread.program;
    entry.origin = thread.origin;
    if (thread.in_python) entry.stack = notebook_.ask_for_stack(thread.process, id);
  }
  notebook_.write(entry);
}

bool Observer::on_call(pid_t id, unsigned long which) {
  auto tracee = Tracee::stopped(id);
  if (!tracee) return false;
  const Call call = decode_call(which, *tracee);
  const auto descriptor = static_cast<int>(tracee->argument(0));
  if (call.kind == Call::Kind::print) on_print(id, descriptor);
  if (call.kind != Call::Kind::paths) return false;
  if (call.paths[0].directory == 0 && descriptor == message_descriptor) {
    on_message(threads_[id], Json::parse(tracee->text(1).value_or("{}")).get<TracerMessage>());
    return false;
  }
  return on_paths(id, call, *tracee);
}

void Observer::on_message(Thread& thread, const TracerMessage& message) {
  thread.in_python = true;
  thread.in_user_code = message.user_code;
  thread.fresh = message.fresh.value_or(false);
  thread.piece = message.piece;
  cores_ = message.cores.value_or(cores_);
}

void Observer::on_print(pid_t id, int descriptor) {
  const Thread& thread = threads_[id];
  // Matplotlib runs fc-list to fill a cold font cache, and that may grumble about its own.
  if (!thread.in_user_code || thread.program == "fc-list") return;
  struct stat target{};
  if (stat(fmt::format("/proc/{}/fd/{}", id, descriptor).c_str(), &target) != 0) return;
  if (std::ranges::any_of(streams_, [&](const auto& stream) {
        return stream.st_dev == target.st_dev && stream.st_ino == target.st_ino;
      })) {
    note(id, {.kind = "logging",
              .subject = descriptor == STDOUT_FILENO ? "stdout" : "stderr",
              .action = "writes to"});
  }
}

bool Observer::on_paths(pid_t id, const Call& call, Tracee& tracee) {
  Thread& thread = threads_[id];
  Pending pending{tracee};
  bool diverted = false;
  std::string first_path;
  for (const auto& argument : call.paths) {
    std::string spelled = ".";  // fchdir has only its descriptor
    if (argument.path >= 0) {
      if (tracee.argument(argument.path) == 0) continue;
      const auto text = tracee.text(argument.path);
      if (!text) note(id, {.kind = "unchecked", .subject = "a path could not be read"});
      spelled = text.value_or("");
    }
    if (spelled.empty() ||
        (!is_write(argument.use) && argument.use != Use::enter && rules_.is_library(spelled))) {
      continue;
    }
    const int start =
        argument.directory < 0 ? AT_FDCWD : static_cast<int>(tracee.argument(argument.directory));
    const std::string base =
        spelled[0] == '/' ? ""
                          : link_of(id, start == AT_FDCWD ? "cwd" : fmt::format("fd/{}", start));
    if (spelled[0] != '/' && !base.starts_with('/')) continue;  // the kernel will refuse it
    Access access{.use = argument.use,
                  .target = view_.resolve(fmt::format("{}/{}", base, spelled), argument.follows),
                  .relative = spelled[0] != '/' && start == AT_FDCWD,
                  .in_subprocess = !thread.in_python || thread.fresh,
                  .in_user_code = thread.in_user_code};
    const std::string& path = access.target.path;
    const std::string actual = view_.actual(path);
    access.before = presence_of(actual);

    for (const auto& seen : rules_.judge(access)) {
      NotebookEntry entry{.kind = seen.kind, .subject = path, .action = seen.action};
      if (seen.kind == "read") entry.missing = access.before == Presence::missing;
      is_write(access.use) ? pending.if_it_succeeds.push_back(entry) : note(id, entry);
    }
    if (access.use == Use::move_onto && rules_.owns(path)) {
      pending.if_it_succeeds.push_back({.kind = "draft", .subject = first_path});
    }
    first_path = path;

    if (access.use == Use::change) view_.unshare(path);
    const bool moving_in =
        access.use == Use::enter && access.target.through_decoy && !thread.in_user_code;
    if (access.target.diverted && argument.path >= 0 && !moving_in) {
      diverted = true;
      if (!tracee.replace_text(argument.path, spelled.ends_with('/') ? actual + '/' : actual)) {
        kill(thread.process, SIGKILL);  // or the call would reach the user's own files
      }
    }
  }
  if (!diverted && pending.if_it_succeeds.empty()) return false;
  thread.pending = std::move(pending);
  return true;
}

void Observer::on_return(pid_t id) {
  const auto pending = std::exchange(threads_[id].pending, std::nullopt);
  auto tracee = Tracee::stopped(id);
  if (!pending || !tracee) return;
  tracee->restore_arguments(pending->on_entry);
  if (!tracee->succeeded()) return;
  for (const auto& entry : pending->if_it_succeeds) note(id, entry);
}

void Observer::on_tick() {
  std::map<pid_t, Ticks> totals;
  for (const auto& [id, thread] : threads_) {
    if (thread.in_user_code) totals[id] = 0;
  }
  if (cores_ == 0 || std::ssize(totals) <= cores_) totals.clear();
  for (auto& [id, ticks] : totals) ticks = cpu_ticks(id);
  const int busy = meter_.sample(totals);
  if (busy <= std::max(cores_, most_busy_)) return;
  // Once, by a little, is what a process pool of the right size does as its interpreters start.
  if (busy <= cores_ + 2 && !std::exchange(overran_once_, true)) return;
  most_busy_ = busy;
  for (const auto& [id, ticks] : totals) {  // any of their stacks may give the line
    if (ticks < BusyMeter::fair_share) continue;
    notebook_.write({.kind = "parallelism",
                     .subject = "cores",
                     .piece = threads_[id].piece,
                     .origin = threads_[id].origin,
                     .busy = busy});
  }
}

}  // namespace watchbill::check
