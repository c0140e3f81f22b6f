// The structs that Python sends or receives. `make types` writes watchbill/base/types.pyi from
// them.
#include "base/python_types.hpp"

#include <nanobind/stl/string.h>

#include "bindings/bindings.hpp"
#include "check/brief.hpp"
#include "check/observer.hpp"
#include "check/report.hpp"
#include "cli/calls.hpp"
#include "cluster/mpi_launch.hpp"
#include "observe/summary.hpp"
#include "plan/document.hpp"
#include "pool/events.hpp"
#include "pool/room.hpp"
#include "record/verdict.hpp"
#include "resident/messages.hpp"
#include "run/pool_server.hpp"

namespace watchbill {
namespace {

std::string python_types() {
  PythonTypes types;
  // Between processes
  types.add<wire::ProcessStart, wire::LateImports, wire::EnvironmentChange>();
  types.add<pool::GroupSettings, pool::PieceGrant>();
  types.add_union<wire::ProcessSpec>("ProcessSpec");
  types.add_union<wire::WorkerNews>("WorkerNews");
  types.add_union<wire::ToProcess>("ToProcess");
  types.add_union<
      std::variant<wire::EntryResult, wire::Listening, MpiRequest, PieceFailure, wire::UseDask,
                   wire::AskDigests, wire::CloseLease, StartPool, wire::Stop>>("FromProcess");

  // With the commands and the check
  types.add<Verdict>();
  types.add_calls<calls::SetUpTasks, calls::SetUpSuite, calls::UpdateCache, calls::LoadPlan>();
  types
      .add_calls<calls::ListTasks, calls::ListMachines, calls::ListSuites, calls::WriteJobScript>();
  types.add<check::Brief, check::TracerAssignment, check::TracerMessage, check::NotebookEntry>();
  types.add<check::CheckReport>();
  types.add_calls<check::FindSurroundings, check::Locate>();

  // Plans
  types.add<PlanDocument, observe::Summary>();
  return types.text;
}

}  // namespace

void bind_python_types(nanobind::module_& module) { module.def("python_types", &python_types); }

}  // namespace watchbill
