#include "base/interpreter.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>

#include "base/command.hpp"
#include "base/descriptor.hpp"
#include "base/refusal.hpp"

namespace watchbill {

Json call_in_child(const Interpreter& python, const std::string& entry, const Json& keywords) {
  const Descriptor answer = memory_file("answer");
  std::fflush(nullptr);
  const pid_t pid = checked(python.fork(), "forking");
  if (pid == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    Json reply;
    try {
      reply["value"] = python.call(entry, keywords);
    } catch (const Refusal& refusal) {
      reply = {{"cause", refusal.what()}, {"hint", refusal.hint()}};
    } catch (const std::exception& error) {
      reply = {{"cause", error.what()}, {"hint", ""}};
    }
    std::string bytes;
    Json::to_msgpack(reply, bytes);
    write_all(answer.get(), bytes);
    std::fflush(nullptr);
    _exit(0);
  }
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
  lseek(answer.get(), 0, SEEK_SET);
  const auto bytes = read_all(answer.get());
  if (status != 0 || bytes.empty()) {
    throw Refusal("the process that was loading the suite " + describe_exit(status),
                  "import the suite's modules in plain Python to see which one does that");
  }
  Json reply = Json::from_msgpack(bytes);
  if (reply.contains("cause")) throw Refusal(reply["cause"], reply["hint"]);
  return std::move(reply["value"]);
}

}  // namespace watchbill
