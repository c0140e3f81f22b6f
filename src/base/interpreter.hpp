// All that the core asks of Python. The bindings supply it, so the core builds without Python.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

#include "base/files.hpp"
#include "base/json.hpp"

namespace watchbill {

struct Interpreter {
  Path executable;
  Path package;  // the directory of the installed `watchbill` package

  // fork(2), with the interpreter's own hooks around it.
  std::function<pid_t()> fork;

  // Calls "module:function" with an object's fields as keywords. Whatever it raises arrives as a
  // Refusal.
  std::function<Json(const std::string& entry, const Json& keywords)> call;

  // The same for a struct that holds the keywords, and names its `entry` and its `Result`.
  template <typename Call>
  [[nodiscard]] typename Call::Result ask(const Call& keywords) const {
    return call(Call::entry, keywords).template get<typename Call::Result>();
  }
};

// Makes the call in a throwaway child, so that users' imports, threads and crashes stay out of this
// process.
Json call_in_child(const Interpreter& python, const std::string& entry, const Json& keywords);

template <typename Call>
typename Call::Result call_in_child(const Interpreter& python, const Call& keywords) {
  return call_in_child(python, Call::entry, keywords);
}

}  // namespace watchbill
