#include <gmock/gmock.h>

#include "cluster/cgroups.hpp"
#include "cluster/machine.hpp"
#include "cluster/surroundings.hpp"

namespace watchbill {
namespace {

using testing::ElementsAre;
using Cpus = std::vector<std::vector<int>>;

// Two sockets of two cores, whose second threads are numbered after all the first.
Machine machine(std::vector<int> affinity = {0, 1, 2, 3, 4, 5, 6, 7}) {
  return {.cores = {{{0, 4}, 0}, {{1, 5}, 0}, {{2, 6}, 1}, {{3, 7}, 1}},
          .affinity = std::move(affinity),
          .memory = 16384,
          .cards = {GpuVendor::nvidia, 4}};
}

Cpus cores(const Machine& machine, const Allowance& allowance) {
  Cpus cpus;
  for (const auto& core : offer(machine, allowance).cores) cpus.push_back(core.cpus);
  return cpus;
}

TEST(Cores, ArePhysicalAndWithinASparseMask) {
  EXPECT_EQ(cores(machine(), {}), (Cpus{{0, 4}, {1, 5}, {2, 6}, {3, 7}}));
  EXPECT_EQ(cores(machine({1, 3, 7}), {}), (Cpus{{1}, {3, 7}}));
}

TEST(Cores, AreThoseThatSlurmNamedWhetherOrNotItConfinesUs) {
  const Allowance second_socket{.cpu_ids = {4, 5, 6, 7}};
  EXPECT_EQ(cores(machine(), second_socket), (Cpus{{2, 6}, {3, 7}}));
  EXPECT_EQ(cores(machine({2, 3, 6, 7}), second_socket), (Cpus{{2, 6}, {3, 7}}));
  EXPECT_EQ(cores(machine({2, 6}), second_socket), (Cpus{{2, 6}}));
}

TEST(Cores, FollowSlurmsCountWhereItClaimsMoreThanExist) {
  EXPECT_EQ(cores(machine(), {.cpu_ids = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9}}).size(), 10);
}

TEST(Cores, AreCappedByAContainersQuota) {
  Machine container = machine();
  container.cpu_quota = 2;
  EXPECT_EQ(cores(container, {}).size(), 2);
}

TEST(PretendNodes, TakeTheRealCoresInTurnAndHaveUsableMemory) {
  EXPECT_EQ(cores(machine(), {.cpus = 3, .pretend_nodes = 2, .position = 1}),
            (Cpus{{3, 7}, {0, 4}, {1, 5}}));
  EXPECT_EQ(offer(machine(), {.pretend_nodes = 2}).memory, 8192);
  EXPECT_EQ(offer(machine(), {.pretend_nodes = 256}).memory, 2048);
  EXPECT_THAT(offer(machine(), {.pretend_nodes = 2, .position = 1}).gpus.devices,
              ElementsAre("2", "3"));
}

TEST(Memory, IsTheSmallerOfTheJobsAndTheMachines) {
  EXPECT_EQ(offer(machine(), {.memory = 1000}).memory, 1000);
  EXPECT_EQ(offer(machine(), {.memory = 20000}).memory, 16384);
}

TEST(GpusOfAJobThatAskedForNone, AreOursOnlyOnAWholeNode) {
  EXPECT_EQ(offer(machine(), {.cpu_ids = {0, 1}, .gpus = 0}).gpus.devices.size(), 0);
  EXPECT_EQ(offer(machine(), {.gpus = 0}).gpus.devices.size(), 4);
}

using RealMachine = Surroundings;

TEST_F(RealMachine, OffersExactlyTheMaskThatWeAreBoundTo) {
  const auto all = read_machine().affinity;
  bind_to({all.back()});
  const Hardware narrowed = Json(probe_hardware({}));
  bind_to(all);
  ASSERT_EQ(narrowed.cores.size(), 1);
  EXPECT_THAT(cpus_of(narrowed, {0}), ElementsAre(all.back()));
  EXPECT_GT(narrowed.memory, 0);
}

using Cgroups = Surroundings;

TEST_F(Cgroups, V2GivesTheSmallestLimitUpTheTreeAndWhereItIs) {
  write("proc/self/mountinfo", "30 20 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n");
  write("proc/self/cgroup", "0::/slurm/job_7/step_0\n");
  write("sys/fs/cgroup/slurm/memory.max", "8589934592\n");
  const Path job = write("sys/fs/cgroup/slurm/job_7/memory.max", "2147483648\n");
  write("sys/fs/cgroup/slurm/job_7/step_0/memory.max", "max\n");
  write("sys/fs/cgroup/slurm/job_8/memory.max", "1048576\n");
  write("sys/fs/cgroup/slurm/cpu.max", "150000 100000\n");
  EXPECT_EQ(cgroup_memory_limit(root).value().size, 2048);
  EXPECT_EQ(cgroup_memory_limit(root).value().file, job);
  EXPECT_EQ(cgroup_cpu_quota(root), 2);
}

TEST_F(Cgroups, V1IsFollowedInAContainerThatMountsOnlyItsOwnPart) {
  write("proc/self/mountinfo",
        "40 36 0:36 /docker/a /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
        "41 36 0:37 /docker/a /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu,cpuacct\n");
  write("proc/self/cgroup", "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a/inner\n0::/\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  write("sys/fs/cgroup/memory/inner/memory.limit_in_bytes", "1073741824\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cgroup_memory_limit(root).value().size, 1024);
  EXPECT_EQ(cgroup_cpu_quota(root), std::nullopt);
}

}  // namespace
}  // namespace watchbill
