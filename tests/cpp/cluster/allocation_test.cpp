// Real Slurm is tested in tests/cluster. These are the forms that its test cluster cannot print.
#include "cluster/allocation.hpp"

#include <gmock/gmock.h>

#include "base/host.hpp"
#include "base/refusal.hpp"
#include "cluster/allowance.hpp"
#include "cluster/mpi_launch.hpp"
#include "cluster/resident_launch.hpp"
#include "cluster/surroundings.hpp"

namespace watchbill {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Not;

Allowance allowance_of(const Allocation& allocation, int node) {
  return allocation.nodes.at(node).allowance;
}

class SlurmJob : public Surroundings {
 protected:
  Allocation read(const char* version, const char* details) {
    set({{"SLURM_JOB_ID", "7"}, {"SLURM_JOB_NODELIST", "n[1-3]"}});
    answer("srun", version);
    answer("scontrol", details);
    return read_allocation({}, Json::object());
  }
};

TEST_F(SlurmJob, HasEachNodesOwnShareAndTheTimeLeft) {
  set({{"SLURMD_NODENAME", "n2"}});
  const auto job = read("slurm 24.05.1\n", R"(JobId=8 JobName=other task of the array
   JobState=PENDING Reason=None
JobId=7 JobName=x
   JobState=RUNNING Reason=None
   RunTime=00:10:00 TimeLimit=1-00:00:00 TimeMin=N/A
   ReqNodeList=(null) ExcNodeList=(null)
     Nodes=n[1,3] CPU_IDs=0-1,6 Mem=1000 GRES=nic:1(IDX:0),gpu:a100:2(IDX:0,3),gpu:t4:1(IDX:4)
     Nodes=n2 CPU_IDs=4 Mem=0 GRES_IDX=
)");
  EXPECT_THAT(allowance_of(job, 2).cpu_ids, ElementsAre(0, 1, 6));
  EXPECT_EQ(allowance_of(job, 2).memory, 1000);
  EXPECT_EQ(allowance_of(job, 2).gpus, 3);
  EXPECT_EQ(allowance_of(job, 1).memory, std::nullopt);
  EXPECT_EQ(allowance_of(job, 1).gpus, 0);
  EXPECT_EQ(job.time_left, 86400 - 600);
  EXPECT_EQ(job.own_node, NodeId{1});
}

TEST_F(SlurmJob, IsReadFromTheEnvironmentWhenTheControllerIsSilent) {
  set({{"SLURM_JOB_CPUS_PER_NODE", "4(x2),2"}, {"SLURM_MEM_PER_CPU", "100"}});
  const auto job = read("slurm 24.05.1\n", "slurm_load_jobs error: Socket timed out\n");
  EXPECT_EQ(allowance_of(job, 1).cpus, 4);
  EXPECT_EQ(allowance_of(job, 2).memory, 200);
  EXPECT_EQ(job.time_left, std::nullopt);
}

TEST_F(SlurmJob, IsRefusedOnceItHasEnded) {
  EXPECT_THROW(read("slurm 24.05.1", "JobId=7 JobName=x\n   JobState=TIMEOUT Reason=x"), Refusal);
  EXPECT_THROW(read("slurm 24.05.1", "slurm_load_jobs error: Invalid job id specified"), Refusal);
}

TEST_F(SlurmJob, GivesSrunOnlyTheOptionsThatItKnows) {
  const auto argv = [&](const char* version) {
    return resident_launches(read(version, ""), {"x"}).at(0).argv;
  };
  EXPECT_THAT(argv("slurm 20.02.7\n"), Not(Contains("--overlap")));
  EXPECT_THAT(argv("slurm-wlm 20.11.4\n"), IsSupersetOf({"--overlap", "--mem=0", "--no-kill"}));
  EXPECT_THAT(argv("slurm 24.05.1\n"), Not(Contains("--oom-kill-step=0")));
  EXPECT_THAT(argv("slurm 24.11.0\n"), Contains("--oom-kill-step=0"));
}

TEST_F(SlurmJob, LeavesTheMpiPluginToTheUserThenTheSite) {
  const auto job = read("slurm 24.05.1\npmi2\n", "Configuration\nMpiDefault    = cray_shasta\n");
  const auto words = [&](const Json& settings) { return find_mpi_launcher(job, settings).words; };
  EXPECT_THAT(words({{"mpi", "pmix"}}), Contains("--mpi=pmix"));
  EXPECT_THAT(words(Json::object()), Not(Contains(HasSubstr("--mpi"))));
  answer("scontrol", "Configuration\nMpiDefault    = (null)\n");
  EXPECT_THAT(words(Json::object()), Contains("--mpi=pmi2"));
  set({{"SLURM_MPI_TYPE", "none"}});
  EXPECT_THAT(words(Json::object()), Contains("--mpi=pmi2"));
  answer("scontrol", "slurm_load_ctl_conf error: Socket timed out\n");
  EXPECT_THAT(words(Json::object()), Not(Contains(HasSubstr("--mpi"))));
}

class PbsJob : public Surroundings {
 protected:
  Allocation read(const std::string& sharing) {
    set({{"PBS_JOBID", "7.server"}, {"PBS_NODEFILE", write("nodes", "a.hsn\na.hsn\nb.hsn\n")}});
    answer("mpiexec", "mpiexec version 1.8.0 revision 0\n");
    answer("pbsnodes", "a\n     sharing = " + sharing + "\n");
    answer("qstat",
           "Job Id: 7.server\n    resources_used.walltime = 00:01:00\n"
           "    exec_host = a/0*2+a/1*2+b/0\n"
           "    exec_vnode = (a[0]:ncpus=1+a[1]:ncpus=1:mem=1048576kb)+(a[1]:ncpus=2:me\n"
           "\tm=1gb)+(b:ncpus=1:ngpus=2)\n"
           "    Resource_List.place = scatter\n    Resource_List.walltime = 48:00:00\n");
    return read_allocation({}, Json::object());
  }
};

TEST_F(PbsJob, SumsTheChunksOnEachSharedNode) {
  const auto job = read("default_shared");
  EXPECT_THAT(job.names(), ElementsAre("a.hsn", "b.hsn"));
  EXPECT_EQ(allowance_of(job, 0).cpus, 4);
  EXPECT_EQ(allowance_of(job, 0).memory, 2048);
  EXPECT_EQ(allowance_of(job, 1).gpus, 2);
  EXPECT_EQ(job.time_left, 48 * 3600 - 60);
}

TEST_F(PbsJob, HasExclusiveNodesWholeWhateverItsChunksSay) {
  EXPECT_EQ(allowance_of(read("force_exclhost"), 1).cpus, std::nullopt);
}

TEST_F(PbsJob, StartsResidentsWithPalsAndKnowsThemByHostOrRank) {
  const auto job = read("force_exclhost");
  EXPECT_EQ(shell_words(resident_launches(job, {"resident"}).at(0).argv),
            "mpiexec --no-transfer --cpu-bind none -n 2 --ppn 1 --hosts a.hsn,b.hsn "
            "--no-abort-on-failure resident");
  EXPECT_FALSE(shares_input(job));
  EXPECT_EQ(identify(job, {"b.hostmgmt", 0}), NodeId{1});
  EXPECT_EQ(identify(job, {"other", 1}), NodeId{1});
  EXPECT_EQ(identify(job, {"other", 2}), std::nullopt);
}

TEST_F(PbsJob, OfOneNodeNeedsNoLauncher) {
  read("force_exclhost");
  write("nodes", host_name());
  const auto job = read_allocation({}, Json::object());
  EXPECT_EQ(job.system, Allocation::System::pbs);
  EXPECT_FALSE(job.launcher);
}

using Settings = Surroundings;

TEST_F(Settings, ThatCannotWorkAreRefused) {
  EXPECT_THROW(read_allocation({.nodes = 0}, {}), Refusal);
  EXPECT_THROW(read_allocation({.cores_per_node = -1}, {}), Refusal);
  EXPECT_THROW(read_allocation({}, {{"system", "lsf"}}), Refusal);
  EXPECT_THROW(read_allocation({}, {{"system", "mpiexec"}}), Refusal);
  EXPECT_THROW(read_allocation({}, {{"system", "mpiexec"}, {"hostfile", root}}), Refusal);
  answer("aprun", "aprun (ALPS) 6.6\n");
  EXPECT_THROW(find_launcher({"aprun"}), Refusal);
}

TEST_F(Settings, ForABatchSystemMeanALoginNodeOutsideAJob) {
  const auto login = read_allocation({}, {{"system", "slurm"}, {"login_cores", "4"}});
  EXPECT_EQ(login.system, Allocation::System::local);
  EXPECT_EQ(allowance_of(login, 0).cpus, 4);
  EXPECT_EQ(allowance_of(read_allocation({}, {{"login_cores", "4"}}), 0).cpus, std::nullopt);
}

TEST_F(Settings, OfOurOwnLaunchAreRemovedAndTheUsersKept) {
  set({{"SLURM_CPU_BIND", "x"},
       {"SLURM_JOB_ID", "7"},
       {"PMIX_RANK", "0"},
       {"PMI_FD", "3"},
       {"PMIX_MCA_gds", "hash"},
       {"OMPI_MCA_btl", "tcp"}});
  EXPECT_EQ(without_launch_variables(),
            (EnvironmentEdits{{"PMIX_RANK", {}}, {"PMI_FD", {}}, {"SLURM_CPU_BIND", {}}}));
}

}  // namespace
}  // namespace watchbill
