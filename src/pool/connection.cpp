#include "pool/connection.hpp"

#include "pool/outbox.hpp"

namespace watchbill::pool {
namespace {

constexpr Seconds longest_brief_piece = 2e-6;

bool is_in_stream(Kind kind) { return is_value(kind) && kind != Kind::attached; }

}  // namespace

void Connection::join(WorkerId worker, const std::string& contact) {
  Speaker& joined = speakers_[worker] = {worker};
  if (relayed_) {
    append_record(outflow_.tail(), Kind::call, std::string(bytes_of(worker)) + contact);
  } else {
    speaker_ = &joined;
  }
}

void Connection::add(const SendBundle& bundle, const std::string& grant) {
  if (relayed_) append_record(outflow_.tail(), Kind::worker, bytes_of(bundle.worker));
  if (bundle.resume) append_record(outflow_.tail(), Kind::resume);
  if (!grant.empty()) append_record(outflow_.tail(), Kind::grant, grant);
  PiecesHeader next{};
  for (const Span& span : bundle.spans) {
    const Batch& batch = *span.batch;
    const DefinitionId state = batch.state ? batch.state->id : 0;
    if (batch.group->id != next.group || state != next.state || span.first != next.first) {
      bytes_moved_ += definitions_.provide(batch.state, outflow_);
      bytes_moved_ += definitions_.provide(batch.group, outflow_);
      const bool brief = batch.group->pace.value_or(never) < longest_brief_piece;
      next = {batch.group->id, state, span.first, brief ? 1U : 0U};
      append_record(outflow_.tail(), Kind::pieces, bytes_of(next));
    }
    add_arguments(span);
    next.first = span.end();
  }
  append_record(outflow_.tail(), Kind::flush);
}

void Connection::add_arguments(const Span& span) {
  bytes_moved_ += span.arguments().size();
  if (!span.has_attachment()) return outflow_.add({span.batch, span.arguments()});

  outflow_.add({span.batch, span.part(span.first, span.end() - 1).arguments()});
  bytes_moved_ += span.batch->arguments.attachment->size();
  outflow_.attach(span.batch->arguments.attachment);
}

void Connection::hang_up(WorkerId worker, std::vector<News>& news) {
  if (relayed_) return append_record(outflow_.tail(), Kind::hang_up, bytes_of(worker));
  while (read(news) == Inflow::Read::some) {
  }
  close(news);
}

void Connection::close(std::vector<News>& news) {
  while (!speakers_.empty()) end(speakers_.begin()->second, Outbox::remains(outbox_), news);
}

void Connection::end(Speaker& speaker, Block remains, std::vector<News>& news) {
  const WorkerId worker = speaker.worker;
  std::vector<News> salvaged;
  speaker_ = &speaker;
  try {
    parse(remains, salvaged);
  } catch (const BadRecord&) {  // NOLINT(bugprone-empty-catch): what came before the damage stands
  }
  for (News& item : salvaged) {
    if (std::holds_alternative<Answers>(item.what)) news.push_back(std::move(item));
  }
  news.push_back({worker, Ended{}});
  speakers_.erase(worker);
  speaker_ = nullptr;
}

Inflow::Read Connection::read(std::vector<News>& news) {
  try {
    const auto read = inflow_.read(socket_.get(), false);
    if (read == Inflow::Read::some) parse(inflow_.unread_block(), news);
    return read;
  } catch (const BadRecord&) {
    return Inflow::Read::ended;  // a piece wrote to the socket, or trampled its worker's memory
  }
}

Connection::Speaker& Connection::speaker() {
  if (speaker_ == nullptr) throw BadRecord("a record came from no worker");
  return *speaker_;
}

void Connection::parse(Block& stream, std::vector<News>& news) {
  for (const char* start = stream.bytes.data(); const auto record = take_record(stream.bytes);
       start = stream.bytes.data()) {
    switch (record.kind) {
      case Kind::worker: {
        const auto found = speakers_.find(read_as<WorkerId>(record.body));
        speaker_ = found == speakers_.end() ? nullptr : &found->second;
        break;
      }
      case Kind::ended:
        end(speaker(), {stream.owner, record.body}, news);
        break;
      case Kind::outbox:
        outbox_ = Outbox::view(inflow_.take_descriptor().get());
        break;
      case Kind::answers:
        speaker().next = read_as<AnswersHeader>(record.body);
        break;
      case Kind::took: {
        const auto took = read_as<Took>(record.body);
        const auto group = std::dynamic_pointer_cast<Group>(definitions_.find(took.group));
        if (group) news.push_back({speaker().worker, Measured{group, took}});
        break;
      }
      case Kind::handed_back:
      case Kind::tainted:
        news.push_back({speaker().worker, HandedBack{read_as<std::uint64_t>(record.body),
                                                     record.kind == Kind::tainted}});
        break;
      default:
        parse_answers(record, start, stream, news);
    }
  }
}

// Takes the plain values that follow `record` along with it.
void Connection::parse_answers(Record record, const char* start, Block& stream,
                               std::vector<News>& news) {
  Speaker& from = speaker();
  Answers answers{.first = from.next.first, .count = 1};
  if (from.next.earlier < from.answers) {
    // It is salvage, but was sent before the worker died.
  } else if (record.kind == Kind::raised) {
    answers.form = Answers::Form::raised;
    answers.block = {stream.owner, record.body};
  } else if (record.kind == Kind::attached) {
    answers.form = Answers::Form::attached;
    answers.block = map_privately(inflow_.take_descriptor().get());
  } else if (is_in_stream(record.kind)) {
    answers.count += skip_records(stream.bytes, is_in_stream);
    answers.block = {stream.owner, {start, stream.bytes.data()}};
  } else {
    throw BadRecord("a worker sent a record of an unknown kind");
  }
  from.next.first += answers.count;
  from.next.earlier += answers.count;
  if (from.next.earlier <= from.answers) return;
  from.answers = from.next.earlier;
  bytes_moved_ += answers.block.bytes.size();
  news.push_back({from.worker, std::move(answers)});
}

}  // namespace watchbill::pool
