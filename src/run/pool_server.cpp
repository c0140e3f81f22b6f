#include "run/pool_server.hpp"

#include <fcntl.h>

#include "base/process_tree.hpp"
#include "base/refusal.hpp"
#include "run/run.hpp"
#include "wire/link.hpp"

namespace watchbill {
namespace {

constexpr Seconds orphan_check_period = 1;

Plan plan_for(const StartPool& request, const Allocation& allocation, const Path& scratch) {
  Json imports = Json::array();
  for (const auto& module : request.preload) imports.push_back({{"module", module}});
  Plan plan = read_plan({{"version", 1},
                         {"suite", "pool"},
                         {"work_dir", scratch.string()},
                         {"record_dir", scratch.string()},
                         {"python", {{"path", request.path}, {"imports", imports}}},
                         {"settings", Json::object()},
                         {"shared", request.shared},
                         {"steps", Json::array({request.step})}});
  PoolRequest& pool = *plan.steps.front().request.pool;
  pool.outside_driver = true;
  pool.driver_node = allocation.own_node;
  if (request.fills) {
    const auto own_cores = static_cast<int>(probe_hardware({}).cores.size());
    int workers = 0;
    for (const auto& [name, allowance] : allocation.nodes) {
      // A node that the batch system has not sized is taken to be like this one.
      const int cores = allowance.cpus.value_or(own_cores);
      workers += cores / pool.cores_per_worker;
    }
    pool.workers.target = std::max(workers, pool.workers.minimum);
  }
  return plan;
}

void serve(const Interpreter& python, const StartPool& request, Descriptor socket) {
  const pid_t caller = getppid();
  const Allocation allocation = read_allocation(request.pretence, Json::object());
  // The caller's directory is the one place that every node is sure to see.
  const Plan plan = plan_for(request, allocation, std::filesystem::current_path());
  const Graph graph = build_graph(plan, [](const std::string&) { return true; });

  Loop loop;
  Run run(loop, python, plan, graph, allocation, {});
  run.serve(local_channel(loop, std::move(socket)));
  // The socket stays open after the caller's death if the caller had forked.
  Timer orphan_check(loop);
  orphan_check.every(orphan_check_period, [&] {
    if (getppid() != caller) run.interrupt(std::nullopt, "the pool's caller is gone");
  });
  run.carry_out();
}

}  // namespace

void serve_pool(const Interpreter& python, Descriptor caller) {
  close_other_descriptors(caller.get());
  fcntl(caller.get(), F_SETFD, FD_CLOEXEC);
  Descriptor copy(fcntl(caller.get(), F_DUPFD_CLOEXEC, 0));
  Link link(std::move(caller));  // held to the last: its closing tells the caller that all is gone
  try {
    if (auto request = link.receive()) serve(python, request->get<StartPool>(), std::move(copy));
  } catch (const Refusal& refusal) {
    link.send(wire::Refused{refusal.what(), refusal.hint()});
  } catch (const std::exception& error) {
    link.send(wire::Refused{error.what()});
  }
  _exit(0);
}

}  // namespace watchbill
