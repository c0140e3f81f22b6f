// The environment names a job's nodes and counts their CPUs. Only scontrol has the rest: which
// CPUs, the memory when the site's default applies, the GPUs and the time limit.
#include <fmt/format.h>

#include <unordered_map>

#include "base/refusal.hpp"
#include "cluster/batch_jobs.hpp"
#include "cluster/node_list.hpp"
#include "cluster/text.hpp"

namespace watchbill {
namespace {

// From "4(x3),2". Counts that it does not give are left unset.
std::vector<Allowance> allowances_in_environment(std::size_t nodes) {
  const auto per_node = whole_number(slurm_variable("SLURM_MEM_PER_NODE")).value_or(0);
  const auto per_cpu = whole_number(slurm_variable("SLURM_MEM_PER_CPU")).value_or(0);
  std::vector<Allowance> allowances;
  for (const auto& group : fields_of(slurm_variable("SLURM_JOB_CPUS_PER_NODE"), ",")) {
    Allowance allowance{.cpus = whole_number(group.substr(0, group.find('(')))};
    if (allowance.cpus == 0) allowance.cpus.reset();
    const MiB memory = per_node > 0 ? per_node : MiB{per_cpu} * allowance.cpus.value_or(0);
    if (memory > 0) allowance.memory = memory;
    const auto repeats = whole_number<std::size_t>(text_after(group, "(x", ")")).value_or(1);
    allowances.insert(allowances.end(), std::min(repeats, nodes - allowances.size()), allowance);
  }
  allowances.resize(nodes);
  return allowances;
}

// From "gpu:a100:2(IDX:0-1),nic:1", or Slurm 19's "gpu(IDX:0-1)".
int count_gpus(std::string_view gres) {
  int count = 0;
  for (const auto& item : fields_of(gres, ")")) {
    const auto name = fields_of(item.substr(0, item.find('(')), ",");
    if (name.empty() || !(name.back() == "gpu" || name.back().starts_with("gpu:"))) continue;
    const auto indices = text_after(item, "(IDX:");
    if (!indices.empty() && whole_number(indices.substr(0, 1))) {
      count += static_cast<int>(expand_cpu_list(indices).size());
    } else {
      count += whole_number(text_after(item, "(CNT:")).value_or(0);
    }
  }
  return count;
}

// For the last task of an array, scontrol prints every task.
std::string_view own_record(const std::string& job, std::string_view details) {
  const auto heading = fmt::format("JobId={} ", job);
  const auto start = details.starts_with(heading) ? 0 : details.find('\n' + heading);
  if (start == std::string_view::npos) return {};
  return details.substr(start, details.find("\nJobId=", start + 1) - start);
}

}  // namespace

std::string slurm_variable(const std::string& name) {
  return environment_value((name + "_HET_GROUP_0").c_str())
      .value_or(environment_value(name.c_str()).value_or(""));
}

Allocation slurm_job(const std::string& job, std::string_view details) {
  const auto record = own_record(job, details);
  const auto state = text_after(record, "   JobState=");
  if (mentions(details, "Invalid job id") ||
      !(state.empty() || state == "RUNNING" || state == "CONFIGURING")) {
    throw Refusal(fmt::format("SLURM_JOB_ID names job {}, which is no longer running", job),
                  "start a new allocation, or unset SLURM_JOB_ID to run on this machine");
  }
  const auto names = expand_node_list(slurm_variable("SLURM_JOB_NODELIST"));
  auto allowances = allowances_in_environment(names.size());
  const bool heterogeneous = whole_number(slurm_variable("SLURM_HET_SIZE")) > 1;
  if (heterogeneous) {
    fmt::print(stderr,
               "warning: job {} is heterogeneous, and only its first component ({}) is used; ask "
               "for all the nodes in one component\n",
               job, count_of(static_cast<int>(names.size()), "node"));
  }

  std::unordered_map<std::string, Allowance> detailed;
  for (const auto& line : fields_of(record, "\n")) {
    if (!line.starts_with("     Nodes=")) continue;
    Allowance allowance{.cpu_ids = expand_cpu_list(text_after(line, " CPU_IDs="))};
    if (const auto memory = whole_number(text_after(line, " Mem=")); memory > 0) {
      allowance.memory = *memory;
    }
    allowance.gpus =
        count_gpus(text_after(line, " GRES=")) + count_gpus(text_after(line, " GRES_IDX="));
    for (const auto& name : expand_node_list(text_after(line, "Nodes=")))
      detailed[name] = allowance;
  }

  Allocation allocation{
      .system = Allocation::System::slurm, .job = job, .heterogeneous = heterogeneous};
  for (std::size_t node = 0; node < names.size(); ++node) {
    const auto found = detailed.find(names[node]);
    if (found != detailed.end()) {
      allocation.nodes.push_back({names[node], found->second});
    } else if (detailed.empty()) {  // otherwise the job has lost this node since it began
      allocation.nodes.push_back({names[node], allowances[node]});
    }
  }
  const auto limit = clock_seconds(text_after(record, " TimeLimit="));
  const auto used = clock_seconds(text_after(record, "   RunTime="));
  if (limit && used) allocation.time_left = *limit - *used;
  return allocation;
}

}  // namespace watchbill
