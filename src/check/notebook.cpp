#include "check/notebook.hpp"

#include <fcntl.h>
#include <sys/syscall.h>

namespace watchbill::check {

Notebook::Notebook(const Path& file, int stacks)
    : file_(checked(open(file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600),
                    "opening " + file.string())),
      stacks_(stacks) {}

bool Notebook::is_new(const std::string& kind, const std::string& subject) {
  return seen_.emplace(kind, subject).second;
}

void Notebook::write(const NotebookEntry& entry) {
  write_all(file_.get(), json_text(entry) + '\n');
}

int Notebook::ask_for_stack(pid_t process, pid_t thread) {
  const auto [request, is_first] = asked_.try_emplace(thread, last_number_ + 1);
  if (is_first) {
    ++last_number_;
    syscall(SYS_tgkill, process, thread, stack_signal);
  }
  return request->second;
}

bool Notebook::begin_stack(pid_t thread) {
  const auto request = asked_.extract(thread);
  if (request.empty()) return true;  // someone else sent it
  if (writer_ != 0) return false;
  writer_ = thread;
  writing_ = request.mapped();
  return true;
}

void Notebook::end_stack(pid_t thread) {
  if (thread != writer_) return;
  writer_ = 0;
  lseek(stacks_, 0, SEEK_SET);
  write({.kind = "stack", .stack = writing_, .text = read_all(stacks_)});
  checked(ftruncate(stacks_, 0), "emptying a stack");
  lseek(stacks_, 0, SEEK_SET);
}

}  // namespace watchbill::check
