// The structs that Python sends or receives. `make types` writes watchbill/base/types.pyi from
// them.
#include "base/python_types.hpp"

#include <nanobind/stl/string.h>

#include "bindings/bindings.hpp"
#include "cluster/mpi_launch.hpp"
#include "observe/summary.hpp"
#include "pool/room.hpp"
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
      std::variant<wire::EntryResult, wire::Listening, MpiRequest, wire::PieceFailureEvent,
                   wire::UseDask, wire::CloseLease, StartPool, wire::Stop>>("FromProcess");

  // With the commands and the check
  types.add<>();

  // Plans
  types.add<observe::Listing>();
  return types.text;
}

}  // namespace

void bind_python_types(nanobind::module_& module) { module.def("python_types", &python_types); }

}  // namespace watchbill
