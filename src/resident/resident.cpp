#include "resident/resident.hpp"

#include <fmt/format.h>

#include "base/command.hpp"
#include "base/host.hpp"
#include "base/process_tree.hpp"
#include "base/refusal.hpp"
#include "cluster/resident_launch.hpp"
#include "resident/supervisor.hpp"
#include "wire/tls.hpp"

namespace watchbill {
namespace {

[[noreturn]] void run_resident(const Interpreter& python, const Descriptor& not_inherited,
                               const std::function<ChannelPtr(Loop&)>& connect) {
  int status = 0;
  try {
    adopt_orphans();
    raise_descriptor_limit();
    StatusBlocks status_blocks;
    // First, so that the fork server inherits no loop and no connection.
    auto server = start_fork_server(python, status_blocks, not_inherited);
    Loop loop;
    const ChannelPtr scheduler = connect(loop);
    try {
      const Supervisor supervisor(loop, scheduler, std::move(server), status_blocks);
      loop.run();
    } catch (const Refusal& refusal) {
      scheduler->send(wire::Refused{refusal.what(), refusal.hint()});
    }
    // Before the channel closes, which tells the scheduler that nothing runs here any more.
    end_descendants();
  } catch (const std::exception& error) {
    fmt::print(stderr, "the resident on {}: {}\n", host_name(), error.what());
    end_descendants();
    status = 1;
  }
  _exit(status);
}

// Through Python, whose os.environ is a copy that would not see an edit made here.
void scrub_environment(const Interpreter& python) {
  python.call("watchbill.process.entries:edit_environment",
              wire::EnvironmentChange{without_launch_variables()});
}

}  // namespace

void run_forked_resident(const Interpreter& python, Descriptor scheduler) {
  setsid();  // Ctrl-C is for the scheduler alone
  scrub_environment(python);
  close_other_descriptors(scheduler.get());
  run_resident(python, scheduler,
               [&](Loop& loop) { return local_channel(loop, std::move(scheduler)); });
}

void run_launched_resident(const Interpreter& python, const std::string& invitation_file) {
  const NodeIdentity identity = own_identity();
  scrub_environment(python);
  close_other_descriptors(-1);  // the launcher's PMI socket, for one
  run_resident(python, Descriptor(), [&](Loop& loop) {
    const auto text = invitation_file == "-" ? read_all(STDIN_FILENO) : read_file(invitation_file);
    if (!text || text->empty()) {
      throw Refusal(fmt::format("could not read the run's key from '{}'", invitation_file));
    }
    const auto joined = join(loop, Json::parse(*text).get<Invitation>());
    joined.channel->send(wire::Hello{identity, joined.own_address, joined.peer_address});
    return joined.channel;
  });
}

}  // namespace watchbill
