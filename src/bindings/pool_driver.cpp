// The submitting side of a pool, as Python sees it.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/refusal.hpp"
#include "bindings/bindings.hpp"
#include "bindings/json_caster.hpp"
#include "bindings/pool_delivery.hpp"
#include "bindings/pool_values.hpp"
#include "bindings/pool_witness.hpp"
#include "pool/exchange.hpp"
#include "pool/room.hpp"
#include "wire/link.hpp"

namespace nb = nanobind;

namespace watchbill::pool {
namespace {

constexpr std::size_t largest_batch = std::size_t{256} << 10;
// Each map has a range of ids, apart from submitted pieces so that theirs stay short.
constexpr PieceId first_item = PieceId{1} << 48;
constexpr PieceId most_items = PieceId{1} << 44;
constexpr Seconds longest_help = 300e-6;
constexpr int most_helps_skipped = 64;

// Python's hold on a definition, which is closed to new users when Python lets go.
struct Held {
  explicit Held(std::shared_ptr<Definition> definition) : definition(std::move(definition)) {}
  Held(Held&&) = default;
  ~Held() {
    if (definition) definition->closed = true;
  }
  std::shared_ptr<Definition> definition;
};

class Driver {
 public:
  Driver(const wire::LeaseTerms& lease, std::optional<std::uint64_t> most_pieces, Link& link)
      : lease_(lease),
        exchange_(lease, most_pieces, [&link](const Json& message) { link.send(message); }) {}

  Held hold(const nb::bytes& bytes, const std::vector<Held*>& parts) {
    auto definition = std::make_shared<Definition>();
    definition->id = next_definition_++;
    definition->bytes.assign(bytes.c_str(), bytes.size());
    for (const Held* part : parts) definition->add_part(part->definition);
    return Held(std::move(definition));
  }

  std::shared_ptr<Group> define(const nb::bytes& definition, const GroupSettings& settings) {
    auto group = std::make_shared<Group>();
    group->id = next_definition_++;
    group->bytes.assign(definition.c_str(), definition.size());
    group->naming = settings.naming;
    group->needs = needs_of(settings, lease_);
    group->timeout = settings.timeout.value_or(never);
    group->retries = settings.retries;
    group->may_fail = settings.may_fail;
    return group;
  }

  [[nodiscard]] std::string why_too_large(const GroupSettings& settings) const {
    return pool::why_too_large(needs_of(settings, lease_), lease_);
  }

  PieceId next_piece() { return next_piece_++; }
  PieceId reserve_items() {
    if (next_item_ > no_reader - 2 * most_items) next_item_ = first_item;
    return std::exchange(next_item_, next_item_ + most_items);
  }

  // Returns 0 if the pool takes no more. A group is never taken as a shared_ptr: one made by
  // nanobind takes the GIL when it is dropped, which happens under the exchange's lock, and that
  // deadlocks. The state is asked for last, because packing may add to what it must hold.
  PieceId submit(Group& group, nb::handle arguments, nb::object future) {
    Batch batch{group.shared_from_this()};
    pack_value(arguments, dump, batch.arguments);
    if (closed) return 0;
    batch.state = state_;
    const nb::object proof = witness;  // looking may let another thread replace both
    if (!batch.state || !nb::inst_ptr<Witness>(proof)->holds()) {
      batch.state = nb::cast<Held&>(refresh()).definition;
    }
    if (closed) return 0;
    const PieceId piece = batch.first = next_piece();
    delivery_.expect(piece, std::move(future));
    exchange_.submit(whole(std::move(batch)));
    return piece;
  }

  // Submits up to `most` items of a map, numbered from `first`. Returns how many, their size, and
  // what stopped it early: StopIteration, an error of the iterator's, or a 1-tuple of the error
  // from packing the next item. `state()` gives the state that the items are to see.
  nb::tuple feed(Group& group, PieceId first, nb::handle items, std::uint64_t most,
                 nb::handle state) {
    if (first + most > group.naming.first_item + most_items) {
      throw Refusal("a map cannot have more than 2^44 items", "start another for the rest");
    }
    Batch batch{group.shared_from_this(), first};
    Packed& packed = batch.arguments;
    std::uint64_t count = 0;
    nb::object stop = nb::none();
    while (count < most && packed.record.size() < largest_batch && !packed.attachment) {
      const nb::object item = nb::steal(PyIter_Next(items.ptr()));
      if (!item.is_valid()) {
        stop = PyErr_Occurred() != nullptr ? take_exception() : nb::handle(PyExc_StopIteration)();
        break;
      }
      const std::size_t start = packed.record.size();
      try {
        pack_value(item, dump, packed);
      } catch (const std::exception&) {
        stop = nb::make_tuple(current_exception());
        break;
      }
      if (count++ > 0) batch.starts.push_back(start);
    }
    const std::size_t bytes =
        packed.record.size() + (packed.attachment ? packed.attachment->size() : 0);
    if (count > 0) {
      batch.state = nb::cast<Held&>(state()).definition;
      exchange_.submit(whole(std::move(batch)));
    }
    return nb::make_tuple(count, bytes, stop);
  }

  // The delivering thread's loop.
  void deliver(nb::handle on_failure) {
    while (true) {
      std::vector<Settled> all = unlocked([&] { return exchange_.collect(); });
      if (all.empty()) return;
      for (Settled& settled : all) delivery_.deliver(std::exchange(settled, {}), on_failure);
    }
  }

  // Tries for a moment to finish this piece's future on the calling thread. Tries less often while
  // that keeps failing.
  void help(PieceId piece) {
    if (closed || !exchange_.help_pays(monotonic_now())) return;
    if (helps_to_skip_ > 0) {
      --helps_to_skip_;
      return;
    }
    const Seconds deadline = monotonic_now() + longest_help;
    bool all_delivered = true;
    while (all_delivered && delivery_.expects(piece) && monotonic_now() < deadline) {
      all_delivered = deliver_quietly(unlocked([&] { return exchange_.help(deadline); }));
    }
    const bool in_vain = delivery_.expects(piece);
    helps_skipped_ = in_vain ? std::min(2 * helps_skipped_ + 1, most_helps_skipped) : 0;
    helps_to_skip_ = helps_skipped_ / 2;
  }

  bool cancel(PieceId piece) {
    if (!unlocked([&] { return exchange_.cancel(piece); })) return false;
    delivery_.forget(piece);
    return true;
  }

  nb::list withdraw_queued() {
    nb::list futures;
    for (const Span& span : dispatcher([](Dispatcher& it) { return it.withdraw_queued(); })) {
      if (!span.group().is_map()) futures.append(delivery_.forget(span.first));
    }
    return futures;
  }

  template <typename Use>
  static auto unlocked(Use&& use) -> decltype(use()) {
    const nb::gil_scoped_release release;
    return use();
  }
  template <typename Use>
  std::invoke_result_t<Use, Router&> router(Use&& use) {
    return unlocked([&] { return exchange_.with(use); });
  }
  template <typename Use>
  std::invoke_result_t<Use, Dispatcher&> dispatcher(Use&& use) {
    return router([&](Router& it) { return use(it.dispatcher()); });
  }
  Exchange& exchange() { return exchange_; }
  Delivery& delivery() { return delivery_; }

  // Also lets go of the Python objects that refer back to this one, unseen by the collector.
  void release() {
    unlocked([&] { exchange_.release(); });
    dump = refresh = nb::none();
    witness = nb::cast(Witness{});
    state_.reset();
  }

  // Each submit goes with this state for as long as the witness holds.
  void set_state(const Held& state, const Witness& proof) {
    state_ = state.definition;
    witness = nb::find(&proof);
  }

  bool closed = false;
  nb::object dump;     // pickles what is not plain data
  nb::object refresh;  // returns the state as it is now
  nb::object witness = nb::cast(Witness{});

 private:
  bool deliver_quietly(std::vector<Settled> all) {
    const auto put_back = [&] {
      std::erase_if(all, [](const Settled& settled) { return settled.answers.count == 0; });
      const bool none = all.empty();
      exchange_.put_back(std::move(all));
      return none;
    };
    try {
      for (Settled& settled : all) delivery_.deliver_quietly(settled);
    } catch (...) {
      put_back();
      throw;
    }
    return put_back();
  }

  wire::LeaseTerms lease_;
  Exchange exchange_;
  Delivery delivery_;
  std::shared_ptr<Definition> state_;
  DefinitionId next_definition_ = 1;
  PieceId next_piece_ = 1;
  PieceId next_item_ = first_item;
  int helps_skipped_ = 0;
  int helps_to_skip_ = 0;
};

void bind_group(nb::module_& module) {
  nb::class_<Held>(module, "Held").def_prop_ro("id", [](const Held& held) {
    return held.definition->id;
  });
  nb::class_<Group>(module, "Group")
      .def("label", [](const Group& group, PieceId piece) { return group.naming.label(piece); })
      .def("close", [](Group& group) { group.closed = true; })
      .def_prop_ro("asked", [](const Group& group) { return describe_needs(group.needs); })
      .def_ro("may_fail", &Group::may_fail);
  nb::class_<DeliveredFailure>(module, "Failure")
      .def_ro("group", &Failure::group)
      .def_rw("node", &Failure::node)
      .def_rw("cause", &Failure::cause)
      .def_rw("detail", &Failure::detail)
      .def_rw("culprit", &Failure::culprit)
      .def_rw("running", &Failure::running)
      .def_rw("exception", &DeliveredFailure::exception);
}

}  // namespace
}  // namespace watchbill::pool

void watchbill::bind_pool_driver(nb::module_& module) {
  using namespace pool;
  bind_values(module);
  bind_group(module);
  bind_witness(module);

  const auto unlocked = nb::call_guard<nb::gil_scoped_release>();
  nb::class_<Driver>(module, "Exchange")
      .def(nb::init<const wire::LeaseTerms&, std::optional<std::uint64_t>, Link&>(),
           nb::arg("lease"), nb::arg("most_pieces").none(), nb::arg("link"), nb::keep_alive<1, 4>())
      .def_rw("dump", &Driver::dump)
      .def_rw("refresh", &Driver::refresh)
      .def("hold", &Driver::hold)
      .def("set_state", &Driver::set_state)
      .def_rw("closed", &Driver::closed)
      .def("define", &Driver::define)
      .def("why_too_large", &Driver::why_too_large)
      .def("next_piece", &Driver::next_piece)
      .def("reserve_items", &Driver::reserve_items)
      .def("submit", &Driver::submit)
      .def("feed", &Driver::feed)
      .def("deliver", &Driver::deliver)
      .def("help", &Driver::help)
      .def("cancel", &Driver::cancel)
      .def("withdraw_queued", &Driver::withdraw_queued)
      .def("hurry", [](Driver& driver) { driver.exchange().hurry(); })
      .def("expect_map",
           [](Driver& driver, PieceId first, nb::object map) {
             driver.delivery().expect_map(first, first + most_items, std::move(map));
           })
      .def("end_map",
           [](Driver& driver, Group& group) {
             driver.dispatcher([&](Dispatcher& it) { it.withdraw(group); });
             group.closed = true;
             driver.delivery().forget_map(group.naming.first_item);
           })
      .def(
          "want",
          [](Driver& driver, Group& group, std::optional<PieceId> piece) {
            group.wanted = piece.value_or(no_reader);
            driver.exchange().note_activity();
          },
          nb::arg("group"), nb::arg("piece").none())
      .def("is_sent",
           [](Driver& driver, PieceId piece) {
             return driver.dispatcher([&](Dispatcher& it) { return it.is_sent(piece); });
           })
      .def("abandon",
           [](Driver& driver, const std::string& why) {
             driver.dispatcher([&](Dispatcher& it) { it.abandon(why); });
           })
      .def("hear",
           [](Driver& driver, const Json& message) {
             driver.router([&](Router& it) { it.hear(message.get<wire::WorkerNews>()); });
           })
      .def("cost",
           [](Driver& driver) { return driver.router([](Router& it) { return it.cost(); }); })
      .def("workers_by_node",
           [](Driver& driver) {
             return driver.router([](Router& it) { return it.workers_by_node(); });
           })
      .def("release", &Driver::release)
      .def(
          "idle_losses",
          [](Driver& driver) { return driver.router([](Router& it) { return it.idle_losses(); }); })
      .def(
          "wait_until_idle",
          [](Driver& driver, Seconds patience) {
            return driver.exchange().wait_until_idle(patience);
          },
          unlocked)
      .def("stop", [](Driver& driver) { driver.exchange().stop(); }, unlocked);
}
