// One thread's event loop, and timers on it. Asio stays behind this header, as it is slow to
// compile.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "base/units.hpp"

namespace watchbill {

using Action = std::function<void()>;

class Loop {
 public:
  Loop();
  ~Loop();

  // Runs until `stop`. What a handler throws comes out of here.
  void run();
  void stop();

  // Runs the action after the present handler has returned.
  void post(Action action);

  // Signals that were ignored when we started, as under nohup, stay ignored.
  void on_signals(const std::vector<int>& signals, std::function<void(int)> handler);

  struct Core;
  Core& core() { return *core_; }

 private:
  std::unique_ptr<Core> core_;
};

// Holds at most one action, which never runs once it is replaced or the timer is destroyed.
class Timer {
 public:
  explicit Timer(Loop& loop);
  Timer(const Timer&) = delete;
  ~Timer();

  void after(Seconds delay, Action action);
  void every(Seconds period, Action action);
  void cancel();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace watchbill
