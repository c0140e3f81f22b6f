#include "run/resident_starter.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/wait.h>

#include <algorithm>
#include <charconv>
#include <csignal>
#include <cstdio>

#include "base/process_tree.hpp"
#include "base/refusal.hpp"
#include "resident/messages.hpp"
#include "resident/resident.hpp"

namespace watchbill {
namespace {

constexpr Seconds longest_call = 60;  // a resident that is running reaches us sooner, or never
constexpr Seconds launcher_patience = 3;

void read_seconds(const Json& settings, const char* name, Seconds& value) {
  const auto text = optional_field<std::string>(settings, name).value_or("");
  if (text.empty()) return;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || *rest != '\0' || !(value >= 1 && value <= 1e6)) {
    throw Refusal(fmt::format("[residents] {} is '{}'", name, text),
                  "give a number of seconds from 1 to 1000000");
  }
}

}  // namespace

ResidentSettings read_resident_settings(const Json& settings) {
  ResidentSettings read;
  read.interface = optional_field<std::string>(settings, "interface").value_or("");
  read_seconds(settings, "start_timeout", read.start_timeout);
  read_seconds(settings, "heartbeat_timeout", read.heartbeat_timeout);
  return read;
}

ResidentStarter::ResidentStarter(Loop& loop, const Allocation& allocation, OnArrival on_arrival)
    : loop_(loop), allocation_(allocation), on_arrival_(std::move(on_arrival)) {
  adopt_orphans();
  raise_descriptor_limit();
}

ResidentStarter::~ResidentStarter() {
  stop_listening();
  const auto await_launcher = [this] {
    const Seconds deadline = monotonic_now() + launcher_patience;
    while (!launchers_.empty() && monotonic_now() < deadline) {
      if (!launcher_ending()) usleep(1000);
    }
  };
  // A launcher that ends by itself leaves the batch system tidiest. One that is asked to end takes
  // with it any resident that never joined; one that is killed does not.
  await_launcher();
  for (const pid_t launcher : launchers_) kill(launcher, SIGTERM);
  await_launcher();
  end_descendants();
}

void ResidentStarter::fork_here(const Interpreter& python) {
  std::fflush(nullptr);
  for (std::size_t node = 0; node < allocation_.nodes.size(); ++node) {
    auto [ours, theirs] = socket_pair();
    const pid_t pid = checked(python.fork(), "forking a resident");
    if (pid == 0) run_forked_resident(python, std::move(theirs));
    forked_.push_back(pid);
    on_arrival_(static_cast<NodeId>(node), local_channel(loop_, std::move(ours)), own_address_);
  }
}

void ResidentStarter::launch(const Interpreter& python, const ResidentSettings& settings,
                             const std::string& key, const Path& private_dir, bool passes_output) {
  listener_ =
      std::make_unique<TlsListener>(loop_, key, [this](const auto& channel) { greet(channel); });
  const auto invitation =
      json_text(Invitation{.addresses = own_addresses(settings.interface),
                           .port = listener_->port(),
                           .key = key,
                           .patience = std::min(settings.start_timeout / 2, longest_call),
                           .silence = settings.heartbeat_timeout / 2});
  if (!shares_input(allocation_)) {
    std::string name = private_dir / ".watchbill-key-XXXXXX";
    const Descriptor file(checked(mkostemp(name.data(), O_CLOEXEC), "writing " + name));  // 0600
    key_file_ = name;
    write_all(file.get(), invitation);
  }
  if (!passes_output) launcher_output_ = memory_file("launcher");
  for (Command& command :
       resident_launches(allocation_, {python.executable, "-P", "-m", "watchbill.process",
                                       key_file_.empty() ? Path("-") : key_file_})) {
    if (key_file_.empty()) command.input = invitation;
    launchers_.push_back(spawn(command, launcher_output_.get(), SIGKILL));
  }
}

void ResidentStarter::greet(const ChannelPtr& channel) {
  channel->listen(
      [this, known = std::weak_ptr(channel)](const Json& message) {
        const auto hello = message.get<wire::Hello>();
        const auto node = identify(allocation_, hello.identity);
        if (!node) {
          throw Refusal("a resident started on a node that is not in the allocation: " +
                            json_text(hello.identity),
                        "check [parallel] system and parallel_executable");
        }
        own_address_ = hello.scheduler_address;
        on_arrival_(*node, known.lock(), hello.address);
      },
      [](const std::string&) {});
}

void ResidentStarter::stop_listening() {
  listener_.reset();
  if (!key_file_.empty()) unlink(std::exchange(key_file_, {}).c_str());
}

std::optional<std::string> ResidentStarter::launcher_ending() {
  int status = 0;
  const auto ended = std::ranges::find_if(
      launchers_, [&](pid_t pid) { return waitpid(pid, &status, WNOHANG) != 0; });
  if (ended == launchers_.end()) return std::nullopt;
  launchers_.erase(ended);
  return "the launcher " + describe_exit(status) + launcher_output();
}

std::string ResidentStarter::launcher_output() const {
  if (!launcher_output_) return "";
  std::string text(4000, '\0');
  text.resize(std::max<ssize_t>(pread(launcher_output_.get(), text.data(), text.size(), 0), 0));
  text.erase(text.find_last_not_of('\n') + 1);
  return text.empty() ? text : "; it printed:\n" + text;
}

void ResidentStarter::abandon(NodeId node) {
  if (index(node) < forked_.size()) kill(forked_[index(node)], SIGKILL);
}

}  // namespace watchbill
