// Node names, as batch systems and host files list them.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace watchbill {

inline constexpr std::size_t most_nodes = 100'000;
inline constexpr std::size_t longest_node_name = 255;
inline constexpr std::size_t most_cpus = 16'384;  // on one node

// Slurm's notation: "gpu7,r[1-2]n[08-10]". Throws Refusal.
std::vector<std::string> expand_node_list(std::string_view text);

// "0-3,8". Throws Refusal.
std::vector<int> expand_cpu_list(std::string_view text);

// One host a line, as in PBS_NODEFILE or an mpiexec host file. Comments, slot counts and repeats
// are dropped. Throws Refusal.
std::vector<std::string> hosts_in_file(std::string_view contents);

// Which of the names is this host. Sites name one machine under several domains, so failing an
// exact match, a single name that agrees up to the first dot will do.
std::optional<std::size_t> find_host(const std::vector<std::string>& names, std::string_view host);

}  // namespace watchbill
