#include "pool/relay.hpp"

#include <poll.h>

#include <map>

#include "base/ids.hpp"
#include "pool/definitions.hpp"
#include "pool/embedded.hpp"
#include "pool/outbox.hpp"

namespace watchbill::pool {
namespace {

// The records that the relay need not read.
bool passes_down(Kind kind) {
  return kind < Kind::attached || kind == Kind::grant || kind == Kind::flush ||
         kind == Kind::resume;
}
bool passes_up(Kind kind) {
  return kind < Kind::attached || (kind >= Kind::answers && kind <= Kind::tainted);
}

struct Peer {
  Descriptor socket;
  Inflow inflow;
  Outflow outflow;

  [[nodiscard]] pollfd wanted(bool reading) const {
    const int events = (reading ? POLLIN : 0) | (outflow.empty() ? 0 : POLLOUT);
    return {events == 0 ? -1 : socket.get(), static_cast<short>(events), 0};
  }

  // Moves records to `target` up to the next one that needs reading, and returns that one.
  template <bool (*Passes)(Kind)>
  Record pass_to(Outflow& target) {
    while (true) {
      std::string_view& stream = inflow.unread();
      const char* const start = stream.data();
      if (skip_records(stream, Passes) > 0) target.add({inflow.owner(), {start, stream.data()}});
      const Record record = take_record(stream);
      if (!record || record.kind != Kind::attached) return record;
      Descriptor file = inflow.take_descriptor();
      if (!file) throw std::system_error(EMFILE, std::generic_category(), "relaying a value");
      target.attach(std::make_shared<Attachment>(std::move(file), 0));
    }
  }
};

class Relay {
 public:
  explicit Relay(Descriptor driver) : driver_{std::move(driver)} {}

  bool turn() {
    // Workers wait while the driver is behind, so that their results cannot pile up here.
    polled_.assign({driver_.wanted(true)});
    ids_.clear();
    for (const auto& [id, worker] : workers_) {
      polled_.push_back(worker.wanted(driver_.outflow.empty()));
      ids_.push_back(id);
    }
    checked(TEMP_FAILURE_RETRY(poll(polled_.data(), polled_.size(), -1)), "waiting in a relay");

    const auto has_news = [&](std::size_t at) { return (polled_[at].revents & ~POLLOUT) != 0; };
    for (std::size_t at = 0; at < ids_.size(); ++at) {
      if (has_news(at + 1) && hear_worker(ids_[at]) == Inflow::Read::ended) end(ids_[at]);
    }
    if (has_news(0) && hear_driver() == Inflow::Read::ended) return false;
    for (auto& [id, worker] : workers_) worker.outflow.write(worker.socket.get());
    return driver_.outflow.write(driver_.socket.get());
  }

 private:
  struct Served : Peer {
    Definitions definitions;
    Block outbox;
  };

  Inflow::Read hear_driver() {
    const auto read = driver_.inflow.read(driver_.socket.get(), false);
    Served gone;  // takes what was meant for a worker that has ended
    const auto addressee = [&]() -> Served& {
      const auto found = workers_.find(addressee_);
      return found == workers_.end() ? gone : found->second;
    };
    while (const Record record = driver_.pass_to<passes_down>(addressee().outflow)) {
      obey(record, addressee());
    }
    return read;
  }

  void obey(Record record, Served& addressee) {
    switch (record.kind) {
      case Kind::worker:
        addressee_ = read_as<WorkerId>(record.body);
        break;
      case Kind::pieces: {
        const auto header = read_as<PiecesHeader>(record.body);
        for (const DefinitionId id : {header.state, header.group}) {
          if (id != 0) addressee.definitions.provide(definitions_.at(id), addressee.outflow);
        }
        append_record(addressee.outflow.tail(), Kind::pieces, record.body);
        break;
      }
      case Kind::define:
        define(read_define(record.body));
        break;
      case Kind::forget:
        if (auto entry = definitions_.extract(read_as<DefinitionId>(record.body))) {
          entry.mapped()->closed = true;
        }
        break;
      case Kind::call: {
        const auto id = take_as<WorkerId>(record.body);
        workers_[id].socket = call_at(std::string(record.body));
        break;
      }
      case Kind::hang_up:
        hang_up(read_as<WorkerId>(record.body));
        break;
      default:
        throw BadRecord("a relay was sent a record of an unknown kind");
    }
  }

  void define(const DefineRecord& record) {
    auto definition = std::make_shared<Definition>();
    definition->id = record.id;
    definition->bytes = record.bytes;
    for (const DefinitionId part : record.parts) definition->add_part(definitions_.at(part));
    definitions_[record.id] = std::move(definition);
  }

  Inflow::Read hear_worker(WorkerId id) {
    Served& worker = workers_.at(id);
    try {
      const auto read = worker.inflow.read(worker.socket.get(), false);
      if (read != Inflow::Read::some) return read;
      append_record(driver_.outflow.tail(), Kind::worker, bytes_of(id));
      while (const Record record = worker.pass_to<passes_up>(driver_.outflow)) {
        if (record.kind != Kind::outbox) return Inflow::Read::ended;
        worker.outbox = Outbox::view(worker.inflow.take_descriptor().get());
      }
      return read;
    } catch (const BadRecord&) {
      return Inflow::Read::ended;  // a piece wrote to the socket
    }
  }

  void hang_up(WorkerId id) {
    if (!workers_.contains(id)) return;
    while (hear_worker(id) == Inflow::Read::some) {
    }
    end(id);
  }

  void end(WorkerId id) {
    const auto entry = workers_.extract(id);
    append_record(driver_.outflow.tail(), Kind::worker, bytes_of(id));
    append_record(driver_.outflow.tail(), Kind::ended,
                  Outbox::remains(entry.mapped().outbox).bytes);
  }

  Peer driver_;
  std::map<WorkerId, Served> workers_;
  WorkerId addressee_{};
  std::unordered_map<DefinitionId, std::shared_ptr<Definition>> definitions_;
  std::vector<pollfd> polled_;
  std::vector<WorkerId> ids_;  // of the workers in `polled_`
};

}  // namespace

void relay(Descriptor driver) {
  for (Relay relay(std::move(driver)); relay.turn();) {
  }
}

}  // namespace watchbill::pool
