#include "cluster/hardware.hpp"

#include <sched.h>

#include <set>

#include "base/descriptor.hpp"
#include "cluster/node_list.hpp"

namespace watchbill {

std::vector<int> cpus_of(const Hardware& hardware, const std::vector<int>& cores) {
  std::set<int> cpus;
  for (const int position : cores) {
    const auto& threads = hardware.cores.at(position).cpus;
    cpus.insert(threads.begin(), threads.end());
  }
  return {cpus.begin(), cpus.end()};
}

void bind_to(const std::vector<int>& cpus) {
  if (cpus.empty()) return;
  cpu_set_t mask[most_cpus / CPU_SETSIZE] = {};
  for (const int cpu : cpus) CPU_SET_S(cpu, sizeof mask, mask);
  checked(sched_setaffinity(0, sizeof mask, mask), "binding to the booked CPUs");
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Core, cpus, socket)

void to_json(Json& json, const Hardware& hardware) {
  json = {{"cores", hardware.cores},
          {"memory_mib", hardware.memory},
          {"memory_origin", hardware.memory_origin},
          {"gpus", hardware.gpus}};
}

void from_json(const Json& json, Hardware& hardware) {
  json.at("cores").get_to(hardware.cores);
  json.at("memory_mib").get_to(hardware.memory);
  json.at("memory_origin").get_to(hardware.memory_origin);
  json.at("gpus").get_to(hardware.gpus);
}

}  // namespace watchbill
