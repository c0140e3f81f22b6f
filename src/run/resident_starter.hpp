// Starts a resident on every node, and makes sure at the end that none is left.
#pragma once

#include <memory>

#include "base/interpreter.hpp"
#include "cluster/allocation.hpp"
#include "wire/tls.hpp"

namespace watchbill {

// The [residents] options.
struct ResidentSettings {
  std::string interface;
  Seconds start_timeout = 1800;
  Seconds heartbeat_timeout = 20;
};

// Throws Refusal.
ResidentSettings read_resident_settings(const Json& settings);

class ResidentStarter {
 public:
  // `address` is the one by which other nodes can reach that one.
  using OnArrival = std::function<void(NodeId, ChannelPtr, std::string address)>;

  ResidentStarter(Loop& loop, const Allocation& allocation, OnArrival on_arrival);
  ResidentStarter(const ResidentStarter&) = delete;
  ~ResidentStarter();

  // Forks, so it must come before the loop handles any signal.
  void fork_here(const Interpreter& python);

  // `private_dir` holds the key, for as long as it must, if the launcher cannot carry it.
  // If it `passes_output`, all that is printed on the nodes goes to our own output.
  void launch(const Interpreter& python, const ResidentSettings& settings, const std::string& key,
              const Path& private_dir, bool passes_output);

  // The address at which residents reach this host.
  [[nodiscard]] const std::string& own_address() const { return own_address_; }

  // Once all have arrived, nothing listens any more.
  void stop_listening();

  // If a launcher has ended: how, and what it printed.
  std::optional<std::string> launcher_ending();
  [[nodiscard]] std::string launcher_output() const;

  // Kills the node's resident if it is our own child.
  void abandon(NodeId node);

 private:
  void greet(const ChannelPtr& channel);

  Loop& loop_;
  const Allocation& allocation_;
  OnArrival on_arrival_;
  std::string own_address_ = "127.0.0.1";
  std::vector<pid_t> forked_;
  std::unique_ptr<TlsListener> listener_;
  std::vector<pid_t> launchers_;  // that are still running
  Descriptor launcher_output_;
  Path key_file_;
};

}  // namespace watchbill
