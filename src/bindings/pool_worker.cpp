// The worker's side of a pool, as Python sees it. A plain piece runs without any Python of ours;
// for all else there are the hooks of watchbill.pool.worker.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <cstdio>
#include <unordered_map>

#include "bindings/bindings.hpp"
#include "bindings/json_caster.hpp"
#include "bindings/pool_values.hpp"
#include "bindings/pool_witness.hpp"
#include "pool/embedded.hpp"
#include "pool/relay.hpp"
#include "pool/surroundings.hpp"
#include "pool/work.hpp"
#include "pool/worker_loop.hpp"

namespace nb = nanobind;

namespace watchbill::pool {
namespace {

// A definition, and what has been made of it if it is a group's.
struct Task {
  std::string definition;
  nb::object load;      // gives the function and its witness
  nb::object function;  // loaded by the piece that needs it, which takes the blame if that fails
  nb::object witness;   // None, or a Witness that holds until a piece has changed the function
  Naming naming;
  bool single = false;  // a piece's value is its one argument
};

StatusBlock& status_block_at(std::uintptr_t address) {
  return *reinterpret_cast<StatusBlock*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// All of it is guarded by the GIL.
struct WorkerProcess {
  WorkerProcess(int socket, std::uintptr_t status_block_address, int threads, nb::object hooks)
      : status_block(status_block_at(status_block_address)),
        loop(Descriptor(socket), status_block, threads),
        threads(threads),
        hooks(std::move(hooks)),
        dump(this->hooks.attr("dump")) {}

  StatusBlock& status_block;
  WorkerLoop loop;
  int threads;
  nb::object hooks;
  nb::object dump;
  std::unordered_map<DefinitionId, std::shared_ptr<Task>> tasks;
  Surroundings surroundings;
  nb::dict modules = nb::borrow<nb::dict>(PyImport_GetModuleDict());
  std::size_t modules_seen = modules.size();
  bool wants_attention = false;  // after the piece now running, however brief
  const class PythonRunner* only_runner = nullptr;
};

thread_local const PythonRunner* this_runner = nullptr;

class PythonRunner final : public Runner {
 public:
  explicit PythonRunner(WorkerProcess& worker) : worker_(worker) {
    this_runner = this;
    if (worker.threads == 1) worker.only_runner = this;
  }
  ~PythonRunner() override {
    wake();
    this_runner = worker_.only_runner = nullptr;
  }

  void define(DefinitionId id, std::string_view bytes) override {
    wake();
    worker_.tasks[id] = std::make_shared<Task>(Task{std::string(bytes)});
  }

  void forget(DefinitionId id) override {
    wake();
    worker_.tasks.erase(id);
  }

  void rest() override {
    if (resting_ == nullptr) resting_ = PyEval_SaveThread();
  }

  bool run(const Piece& piece, Packed& answer) override {
    wake();
    if (piece.group != group_) task_ = worker_.tasks.at(group_ = piece.group);
    piece_ = piece.id;
    const bool threaded = worker_.threads > 1;
    const char* stage = "state";
    try {
      if (piece.state != state_ || threaded) enter(piece.state);
      stage = "function";
      const nb::object function = unspoiled_function();
      stage = "arguments";
      const nb::object arguments = unpack_value(piece.arguments, piece.owner);
      stage = "call";
      const nb::object result = call(function, piece, arguments);
      stage = "result";
      pack_value(result, worker_.dump, answer);
    } catch (const std::exception&) {
      raise(current_exception(), stage, answer);
    }
    collect_observations();  // before the answer, after which this worker may be ended
    const bool fit = (piece.brief && !worker_.wants_attention) || look_over(answer);
    if (threaded) worker_.hooks.attr("leave")();
    piece_ = 0;
    return fit;
  }

  [[nodiscard]] std::optional<std::string> label() const {
    return piece_ != 0 ? std::optional(task_->naming.label(piece_)) : std::nullopt;
  }

 private:
  void wake() {
    if (resting_ != nullptr) PyEval_RestoreThread(std::exchange(resting_, nullptr));
  }

  // Takes on the state in which the driver submitted the piece.
  void enter(DefinitionId state) {
    state_ = 0;
    worker_.hooks.attr("enter")(state);
    state_ = state;
  }

  nb::object unspoiled_function() {
    Task& task = *task_;
    if (!task.load.is_valid()) {
      const nb::bytes definition(task.definition.data(), task.definition.size());
      const nb::object defined = worker_.hooks.attr("define")(definition);
      task.naming = nb::cast<Naming>(defined[1]);
      task.single = nb::cast<bool>(defined[2]);
      task.load = defined[0];
      task.definition = std::string();
    }
    if (task.function.is_valid() &&
        (task.witness.is_none() || nb::inst_ptr<Witness>(task.witness)->holds())) {
      return task.function;
    }
    const nb::object loaded = task.load();
    task.witness = loaded[1];
    return task.function = loaded[0];
  }

  // Arguments come as a tuple, or as a list of a tuple and the keywords.
  [[nodiscard]] nb::object call(nb::object function, const Piece& piece,
                                nb::handle arguments) const {
    if (!piece.grant.empty())
      function = worker_.hooks.attr("granted")(function, Json::parse(piece.grant));
    if (task_->single) return owned(PyObject_CallOneArg(function.ptr(), arguments.ptr()));
    if (PyTuple_CheckExact(arguments.ptr())) {
      return owned(PyObject_Call(function.ptr(), arguments.ptr(), nullptr));
    }
    return owned(PyObject_Call(function.ptr(), PyList_GET_ITEM(arguments.ptr(), 0),
                               PyList_GET_ITEM(arguments.ptr(), 1)));
  }

  void raise(nb::handle error, const char* stage, Packed& answer) const {
    const nb::bytes packed(worker_.hooks.attr("failed")(error, stage));
    answer = {};
    append_record(answer.record, Kind::raised, {packed.c_str(), packed.size()});
  }

  // Ends the piece's output, and fails it if it has changed what other pieces rely on.
  bool look_over(Packed& answer) const {
    std::fflush(stdout);
    if (std::exchange(worker_.wants_attention, false)) worker_.hooks.attr("attend")();
    const std::size_t modules = worker_.modules.size();
    const bool imported = std::exchange(worker_.modules_seen, modules) != modules;
    if (!worker_.surroundings.may_have_changed()) return true;

    const auto changes = worker_.surroundings.changes();
    nb::list variables;
    for (const auto& name : changes.variables)
      variables.append(nb::bytes(name.data(), name.size()));
    const nb::object error = worker_.hooks.attr("judge")(
        nb::bytes(changes.directory.data(), changes.directory.size()), variables, imported);
    if (error.is_none()) {
      worker_.surroundings = {};
      return true;
    }
    if (static_cast<Kind>(answer.record[0]) != Kind::raised) raise(error, "guard", answer);
    return false;
  }

  WorkerProcess& worker_;
  PyThreadState* resting_ = nullptr;
  GroupId group_ = 0;
  DefinitionId state_ = 0;
  std::shared_ptr<Task> task_;
  PieceId piece_ = 0;
};

// Has even a brief piece looked over if it touches the directory or the environment.
int audit(const char* event, PyObject* arguments, void* data) {
  const std::string_view name = event;
  const bool variable = name == "os.putenv" || name == "os.unsetenv";
  if (!variable && name != "os.chdir") return 0;
  auto& worker = *static_cast<WorkerProcess*>(data);
  worker.wants_attention = true;
  if (!variable) return 0;
  const nb::object noted = nb::steal(PyObject_CallMethod(worker.hooks.ptr(), "note_variable", "O",
                                                         PyTuple_GET_ITEM(arguments, 0)));
  return noted.is_valid() ? 0 : -1;
}

}  // namespace
}  // namespace watchbill::pool

void watchbill::bind_pool_worker(nb::module_& module) {
  using namespace pool;
  module.def("flush_c_output", [] { std::fflush(stdout); });
  module.def("note_dask_tasks", [](std::uintptr_t status_block, const std::string& keys) {
    auto& text = status_block_at(status_block).dask_tasks;
    text.at(keys.copy(text.data(), text.size() - 1)) = '\0';
  });
  module.def(
      "relay", [](int driver) { relay(Descriptor(driver)); },
      nb::call_guard<nb::gil_scoped_release>());
  nb::class_<WorkerListener>(module, "WorkerListener")
      .def(nb::init<>())
      .def_prop_ro("contact", &WorkerListener::contact)
      .def("fileno", &WorkerListener::descriptor)
      .def("admit_caller",
           [](WorkerListener& listener) { return listener.admit_caller().release(); })
      .def(
          "admit", [](WorkerListener& listener) { return listener.admit().release(); },
          nb::call_guard<nb::gil_scoped_release>());

  nb::class_<WorkerProcess>(module, "WorkerLoop")
      .def("__init__",
           [](nb::pointer_and_handle<WorkerProcess> self, int socket, std::uintptr_t status_block,
              int threads, nb::object hooks) {
             new (self.p) WorkerProcess(socket, status_block, threads, std::move(hooks));
             self.h.inc_ref();  // an audit hook cannot be removed
             if (PySys_AddAuditHook(audit, self.p) < 0) throw nb::python_error();
           })
      .def("serve",
           [](WorkerProcess& worker, int thread) {
             PythonRunner runner(worker);
             worker.loop.serve(thread, runner);
           })
      .def("label",
           [](const WorkerProcess& worker) {
             const PythonRunner* runner = this_runner != nullptr ? this_runner : worker.only_runner;
             return runner != nullptr ? runner->label() : std::nullopt;
           })
      .def("definition",
           [](const WorkerProcess& worker, DefinitionId id) {
             const std::string& bytes = worker.tasks.at(id)->definition;
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("accept_surroundings", [](WorkerProcess& worker) { worker.surroundings = {}; })
      .def("want_attention", [](WorkerProcess& worker) { worker.wants_attention = true; })
      .def("limit_memory",
           [](WorkerProcess& worker, MiB limit) { worker.status_block.memory = limit; });
}
