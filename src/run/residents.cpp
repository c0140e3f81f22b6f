#include "run/residents.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/refusal.hpp"
#include "wire/key.hpp"

namespace watchbill {
namespace {

// A resident that cannot hear or be heard ends its children after half of these, so they are gone
// before it is written off.
constexpr int beats_in_timeout = 20;
constexpr Seconds stop_patience = 8;

bool is_for_caller(const Plan& plan) {
  const auto& pool = plan.steps.front().request.pool;
  return pool && pool->outside_driver;
}

// A suite has its nodes to itself, but a wb.Pool may not.
int cores_to_claim(const Plan& plan) {
  if (!is_for_caller(plan)) return 0;
  const PoolRequest& pool = *plan.steps.front().request.pool;
  return pool.workers.target * pool.cores_per_worker;
}

}  // namespace

Residents::Residents(Loop& loop, const Allocation& allocation, const Plan& plan, Listener& listener)
    : loop_(loop),
      allocation_(allocation),
      plan_(plan),
      listener_(listener),
      settings_(read_resident_settings(plan.settings)),
      starter_(loop, allocation, [this](NodeId id, ChannelPtr channel, std::string address) {
        arrive(id, std::move(channel), std::move(address));
      }) {
  for (const auto& node : allocation.nodes) nodes_.push_back({.name = node.name});
}

Residents::~Residents() {
  for (const auto& node : nodes_) {
    if (node.channel) node.channel->close();
  }
}

const std::string& Residents::key() {
  if (key_.empty()) key_ = make_key();
  return key_;
}

void Residents::start(const Interpreter& python) {
  if (allocation_.launcher) {
    starter_.launch(python, settings_, key(), plan_.work_dir, is_for_caller(plan_));
  } else {
    starter_.fork_here(python);
  }
  deadline_.after(settings_.start_timeout, [this] { give_up_starting(); });
  heartbeat_.every(settings_.heartbeat_timeout / beats_in_timeout, [this] { beat(); });
}

void Residents::arrive(NodeId id, ChannelPtr channel, std::string address) {
  Node& node = nodes_[index(id)];
  if (!node.address.empty() || stopped_) return channel->close();
  node.channel = std::move(channel);
  node.address = std::move(address);
  ++connected_;
  if (++arrived_ == nodes_.size()) starter_.stop_listening();
  node.channel->listen(
      [this, id](const Json& report) { hear(id, report.get<wire::FromResident>()); },
      [this, id](const std::string&) { lose(id, "its resident is gone"); });
  Json python = plan_.python;
  python["work_dir"] = plan_.work_dir.string();
  send(id, wire::Welcome{.allowance = allocation_.nodes[index(id)].allowance,
                         .python = std::move(python),
                         .claim = cores_to_claim(plan_),
                         .beat = settings_.heartbeat_timeout / beats_in_timeout,
                         .most_silent_beats = beats_in_timeout / 2});
}

void Residents::hear(NodeId id, wire::FromResident report) {
  Node& node = nodes_[index(id)];
  node.silent_beats = 0;
  if (stopped_) return;
  std::visit(Match{[&](wire::HardwareFound& found) {
                     node.hardware = std::move(found.hardware);
                     if (++measured_ == nodes_.size()) listener_.all_measured();
                   },
                   [&](wire::Ready& ready) { note_ready(node, ready); },
                   [&](wire::Refused& refused) {
                     throw Refusal(fmt::format("on {}: {}", node.name, refused.cause),
                                   refused.hint);
                   },
                   [&](wire::Leaving& leaving) {
                     if (leaving.signal) return note_signal(id, *leaving.signal);
                     lose(id, "its fork server is gone");
                   },
                   [&](auto& other) {
                     if (ready_ == nodes_.size()) listener_.heard(id, std::move(other));
                   }},
             report);
}

void Residents::note_ready(Node& node, const wire::Ready& ready) {
  node.ready_at = monotonic_now();
  if (ready_ == 0) {
    for (const auto& note : ready.notes) fmt::print(stderr, "note: {}\n", note);
  }
  if (++ready_ < nodes_.size()) return;
  deadline_.cancel();
  listener_.all_ready();
}

// One resident signalled is a node lost. All of them is the end of the job, of which we may hear in
// no other way: salloc does not pass signals on.
void Residents::note_signal(NodeId id, int signal) {
  nodes_[index(id)].signal = signal;
  const auto spared = [](const Node& node) { return node.channel && node.signal == 0; };
  if (std::ranges::none_of(nodes_, spared)) listener_.job_ended(signal);
  signal_wait_.after(std::ranges::none_of(nodes_, spared) ? 0 : 1, [this] {
    for (std::size_t position = 0; position < nodes_.size(); ++position) {
      if (const int sent = std::exchange(nodes_[position].signal, 0)) {
        lose(static_cast<NodeId>(position), "its resident was sent " + signal_name(sent));
      }
    }
  });
}

// Beats are counted, not timed, so that a stall of our own writes nobody off.
void Residents::beat() {
  if (arrived_ < nodes_.size()) {
    if (const auto ending = starter_.launcher_ending()) {
      throw Refusal("the residents did not start: " + *ending,
                    "check that the allocation is still yours, and that every node sees this "
                    "Python environment");
    }
  }
  for (std::size_t position = 0; position < nodes_.size(); ++position) {
    Node& node = nodes_[position];
    // A resident says nothing until it has looked at its hardware, which the deadline covers.
    if (node.channel && !node.hardware.cores.empty() && ++node.silent_beats >= beats_in_timeout) {
      starter_.abandon(static_cast<NodeId>(position));
      lose(static_cast<NodeId>(position),
           "nothing was heard from it for " + format_duration(settings_.heartbeat_timeout));
    }
  }
}

void Residents::lose(NodeId id, const std::string& reason) {
  Node& node = nodes_[index(id)];
  if (!node.channel || (node.signal != 0 && !stopped_)) return;
  std::exchange(node.channel, nullptr)->close();
  --connected_;
  if (stopped_) {
    if (connected_ == 0) stopped_();
  } else if (ready_ < nodes_.size()) {
    throw Refusal(fmt::format("{} was lost while the run was starting: {}{}", node.name, reason,
                              starter_.launcher_output()),
                  "check that the suite's modules import in plain Python on that node");
  } else {
    listener_.node_lost(id, reason);
  }
}

void Residents::give_up_starting() {
  std::string late;
  for (const Node& node : nodes_) {
    if (node.ready_at != 0) continue;
    late += fmt::format("\n  {}: {}", node.name,
                        node.channel ? "still importing the suite" : "never connected");
  }
  throw Refusal(
      fmt::format("not every resident was ready in {}{}{}",
                  format_duration(settings_.start_timeout), starter_.launcher_output(), late),
      "raise [residents] start_timeout, or set [residents] interface");
}

void Residents::send(NodeId node, const wire::ToResident& order) {
  if (const auto& channel = nodes_[index(node)].channel) channel->send(order);
}

void Residents::stop(Action stopped) {
  stopped_ = std::move(stopped);
  heartbeat_.cancel();
  signal_wait_.cancel();
  for (std::size_t position = 0; position < nodes_.size(); ++position) {
    // One that was signalled is leaving anyway, and its channel may have closed unheeded.
    if (nodes_[position].signal != 0) lose(static_cast<NodeId>(position), "");
    send(static_cast<NodeId>(position), wire::Stop{});
  }
  deadline_.after(connected_ == 0 ? 0 : stop_patience, stopped_);
}

}  // namespace watchbill
