#include "cluster/node_list.hpp"
#include "fuzz.hpp"

void watchbill::fuzz(std::string_view input) {
  const auto check = [](const std::vector<std::string>& names) {
    require(names.size() <= most_nodes);
    for (const auto& name : names) require(!name.empty() && name.size() <= longest_node_name);
  };
  unless_refused([&] { check(expand_node_list(input)); });
  unless_refused([&] { check(hosts_in_file(input)); });
  for (const int cpu : expand_cpu_list(input)) require(cpu >= 0);
}
