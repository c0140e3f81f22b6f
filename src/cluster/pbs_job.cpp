// PBS_NODEFILE names a job's hosts, but repeats them by ranks, not by cores. The amounts come from
// qstat, whose exec_host and exec_vnode list the same chunks in the same order.
#include <unordered_map>

#include "cluster/batch_jobs.hpp"
#include "cluster/text.hpp"

namespace watchbill {
namespace {

// qstat folds a long value onto lines that begin with a tab.
std::string unfold(std::string_view details) {
  std::string text;
  for (const auto& line : fields_of(details, "\n")) {
    text += line.starts_with('\t') ? line.substr(1) : '\n' + line;
  }
  return text;
}

// A chunk is "n1[0]:ncpus=4:mem=8gb+n1[1]:ncpus=4", with one part for each of its vnodes.
void add_chunk(Allowance& allowance, std::string_view chunk) {
  for (const auto& vnode : fields_of(chunk, "+")) {
    if (const auto cpus = whole_number<short>(text_after(vnode, ":ncpus=", ":")); cpus > 0) {
      allowance.cpus = allowance.cpus.value_or(0) + *cpus;
    }
    if (const auto gpus = whole_number<short>(text_after(vnode, ":ngpus=", ":"))) {
      allowance.gpus = allowance.gpus.value_or(0) + *gpus;
    }
    if (const auto memory = text_after(vnode, ":mem=", ":"); memory.ends_with('b')) {
      if (const MiB size = parse_size(memory); size > 0) {
        allowance.memory = allowance.memory.value_or(0) + size;
      }
    }
  }
}

std::string first_label(std::string_view host) {
  return std::string(host.substr(0, host.find_first_of("./")));
}

}  // namespace

Allocation pbs_job(const std::string& job, const std::vector<std::string>& hosts,
                   std::string_view details, std::string_view first_node) {
  const auto text = unfold(details);
  const auto attribute = [&](const std::string& name) {
    return text_after(text, "\n    " + name + " = ");
  };
  std::unordered_map<std::string, Allowance> allowances;
  // The job or the site may make nodes exclusive. They are then ours whole, though the chunks may
  // say ncpus=1.
  const auto place = attribute("Resource_List.place");
  const auto sharing = text_after(first_node, " sharing = ");
  const bool whole = sharing.starts_with("force_excl") ||
                     (sharing.starts_with("default_excl") && !mentions(place, "shared")) ||
                     (mentions(place, "excl") && sharing != "ignore_excl");
  if (!whole) {
    const auto chunk_hosts = fields_of(attribute("exec_host"), "+");
    const auto chunks = fields_of(attribute("exec_vnode"), "(");
    for (std::size_t at = 0; at < std::min(chunks.size(), chunk_hosts.size()); ++at) {
      add_chunk(allowances[first_label(chunk_hosts[at])],
                chunks[at].substr(0, chunks[at].find(')')));
    }
  }
  Allocation allocation{.system = Allocation::System::pbs, .job = job};
  for (const auto& host : hosts) {
    allocation.nodes.push_back({host, allowances[first_label(host)]});
  }
  if (const auto limit = clock_seconds(attribute("Resource_List.walltime"))) {
    allocation.time_left = *limit - clock_seconds(attribute("resources_used.walltime")).value_or(0);
  }
  return allocation;
}

}  // namespace watchbill
