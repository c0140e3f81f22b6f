#include <algorithm>
#include <asio/executor_work_guard.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>
#include <csignal>

#include "wire/loop_core.hpp"

namespace watchbill {
namespace {

void await_signal(asio::signal_set& set, std::function<void(int)> handler) {
  set.async_wait([&set, handler = std::move(handler)](std::error_code error, int signal) {
    if (error) return;
    await_signal(set, handler);
    handler(signal);
  });
}

bool ignored(int signal) {
  struct sigaction present{};
  sigaction(signal, nullptr, &present);
  return present.sa_handler == SIG_IGN;
}

}  // namespace

Loop::Loop() : core_(std::make_unique<Core>()) {}
Loop::~Loop() = default;

void Loop::run() {
  const auto guard = asio::make_work_guard(core_->context);
  core_->context.restart();
  core_->context.run();
}

void Loop::stop() { core_->context.stop(); }
void Loop::post(Action action) { asio::post(core_->context, std::move(action)); }

void Loop::on_signals(const std::vector<int>& signals, std::function<void(int)> handler) {
  auto& set = core_->signals.emplace_back(core_->context);
  for (const int signal : signals) {
    if (!ignored(signal)) set.add(signal);
  }
  await_signal(set, std::move(handler));
}

struct Timer::State {
  asio::steady_timer timer;
  unsigned setting = 0;  // Asio cannot cancel a wait that has already expired
};

Timer::Timer(Loop& loop)
    : state_(std::make_shared<State>(State{asio::steady_timer(loop.core().context)})) {}

Timer::~Timer() { cancel(); }

void Timer::cancel() {
  ++state_->setting;
  state_->timer.cancel();
}

void Timer::after(Seconds delay, Action action) {
  constexpr Seconds longest = 1e9;  // well inside the clock's range
  cancel();
  state_->timer.expires_after(std::chrono::ceil<std::chrono::nanoseconds>(
      std::chrono::duration<Seconds>(std::clamp(delay, 0.0, longest))));
  state_->timer.async_wait(
      [state = state_, setting = state_->setting, action = std::move(action)](std::error_code) {
        if (state->setting == setting) action();
      });
}

void Timer::every(Seconds period, Action action) {
  after(period, [this, period, action = std::move(action)] {
    every(period, action);
    action();
  });
}

}  // namespace watchbill
