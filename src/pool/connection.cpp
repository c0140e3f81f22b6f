#include "pool/connection.hpp"

#include "pool/outbox.hpp"

namespace watchbill::pool {
namespace {

constexpr Seconds longest_brief_piece = 2e-6;

bool is_in_stream(Kind kind) { return is_value(kind) && kind != Kind::attached; }

}  // namespace

void Connection::add(const SendBundle& bundle, const std::string& grant) {
  if (bundle.resume) append_record(outflow_.tail(), Kind::resume);
  if (!grant.empty()) append_record(outflow_.tail(), Kind::grant, grant);
  PiecesHeader next{};
  for (const Span& span : bundle.spans) {
    const Group& group = span.group();
    if (group.id != next.group || span.first != next.first) {
      if (!defined_.contains(group.id)) define(span.batch->group);
      next = {group.id, span.first, group.pace.value_or(never) < longest_brief_piece ? 1U : 0U};
      append_record(outflow_.tail(), Kind::pieces, bytes_of(next));
    }
    add_arguments(span);
    next.first = span.end();
  }
  append_record(outflow_.tail(), Kind::flush);
}

void Connection::define(const std::shared_ptr<Group>& group) {
  std::erase_if(defined_, [&](const auto& entry) {
    if (!entry.second->closed || entry.second->batches > 0) return false;
    append_record(outflow_.tail(), Kind::forget, bytes_of(entry.first));
    return true;
  });
  defined_[group->id] = group;
  append_head(outflow_.tail(), Kind::define, sizeof(GroupId) + group->definition.size());
  outflow_.tail().append(bytes_of(group->id));
  outflow_.add({group, group->definition});
  bytes_moved_ += group->definition.size();
}

void Connection::add_arguments(const Span& span) {
  bytes_moved_ += span.arguments().size();
  if (!span.has_attachment()) return outflow_.add({span.batch, span.arguments()});

  outflow_.add({span.batch, span.part(span.first, span.end() - 1).arguments()});
  const auto& attachment = span.batch->arguments.attachment;
  bytes_moved_ += attachment->size();
  if (tunnelled_) {
    Block payload = map_privately(attachment->descriptor());
    append_head(outflow_.tail(), Kind::payload, payload.bytes.size());
    outflow_.add(std::move(payload));
  } else {
    outflow_.attach(attachment);
    append_record(outflow_.tail(), Kind::attached);
  }
}

Inflow::Read Connection::read(std::vector<News>& news) {
  const auto read = inflow_.read(socket_.get(), false);
  if (read == Inflow::Read::some) parse(inflow_.unread(), inflow_.owner(), news);
  return read;
}

void Connection::salvage(std::vector<News>& news) {
  Block remains = Outbox::remains(outbox_.get());
  std::vector<News> found;
  parse(remains.bytes, remains.owner, found);
  for (News& item : found) {
    if (std::holds_alternative<Answers>(item)) news.push_back(std::move(item));
  }
}

void Connection::parse(std::string_view& stream, const std::shared_ptr<void>& owner,
                       std::vector<News>& news) {
  for (const char* start = stream.data(); const auto record = take_record(stream);
       start = stream.data()) {
    switch (record.kind) {
      case Kind::outbox:
        outbox_ = inflow_.take_descriptor();
        break;
      case Kind::answers:
        next_ = read_as<AnswersHeader>(record.body);
        break;
      case Kind::took: {
        const auto took = read_as<Took>(record.body);
        const auto group = defined_.find(took.group);
        if (group != defined_.end()) news.emplace_back(Measured{group->second, took});
        break;
      }
      case Kind::handed_back:
      case Kind::tainted:
        news.emplace_back(
            HandedBack{read_as<std::uint64_t>(record.body), record.kind == Kind::tainted});
        break;
      default:
        parse_answers(record, start, stream, owner, news);
    }
  }
}

// Takes the plain values that follow `record` along with it.
void Connection::parse_answers(Record record, const char* start, std::string_view& stream,
                               const std::shared_ptr<void>& owner, std::vector<News>& news) {
  Answers answers{.first = next_.first, .count = 1};
  if (next_.earlier < answers_) {
    // It is salvage, but was sent before the worker died.
  } else if (record.kind == Kind::raised) {
    answers.form = Answers::Form::raised;
    answers.block = {owner, record.body};
  } else if (record.kind == Kind::attached) {
    answers.form = Answers::Form::attached;
    answers.block = map_privately(inflow_.take_descriptor().get());
  } else if (is_in_stream(record.kind)) {
    while (!stream.empty() && is_in_stream(static_cast<Kind>(stream[0])) && take_record(stream)) {
      ++answers.count;
    }
    answers.block = {owner, {start, stream.data()}};
  } else {
    throw BadRecord("a worker sent a record of an unknown kind");
  }
  next_.first += answers.count;
  next_.earlier += answers.count;
  if (next_.earlier <= answers_) return;
  answers_ = next_.earlier;
  bytes_moved_ += answers.block.bytes.size();
  news.emplace_back(std::move(answers));
}

}  // namespace watchbill::pool
