#include "pool/definitions.hpp"

namespace watchbill::pool {

Definition::~Definition() {
  for (const auto& part : parts_) --part->users;
}

void Definition::add_part(std::shared_ptr<Definition> part) {
  ++part->users;
  parts_.push_back(std::move(part));
}

// The layout: the id, the number of parts, each part's id, and the bytes.
DefineRecord read_define(std::string_view body) {
  DefineRecord record{take_as<DefinitionId>(body)};
  const auto count = take_as<std::uint64_t>(body);
  while (record.parts.size() < count) record.parts.push_back(take_as<DefinitionId>(body));
  record.bytes = body;
  return record;
}

std::uint64_t Definitions::provide(const std::shared_ptr<Definition>& definition,
                                   Outflow& outflow) {
  if (!definition || held_.contains(definition->id)) return 0;
  const std::uint64_t size = send(definition, outflow);
  std::erase_if(held_, [&](const auto& entry) {
    if (!entry.second->closed || entry.second->users > 0) return false;
    append_record(outflow.tail(), Kind::forget, bytes_of(entry.first));
    return true;
  });
  return size;
}

std::uint64_t Definitions::send(const std::shared_ptr<Definition>& definition, Outflow& outflow) {
  if (!held_.emplace(definition->id, definition).second) return 0;
  std::uint64_t size = definition->bytes.size();
  std::string ids(bytes_of(definition->id));
  ids += bytes_of(std::uint64_t{definition->parts().size()});
  for (const auto& part : definition->parts()) {
    size += send(part, outflow);
    ids += bytes_of(part->id);
  }
  append_head(outflow.tail(), Kind::define, ids.size() + definition->bytes.size());
  outflow.tail().append(ids);
  outflow.add({definition, definition->bytes});
  return size;
}

std::shared_ptr<Definition> Definitions::find(DefinitionId id) const {
  const auto found = held_.find(id);
  return found == held_.end() ? nullptr : found->second;
}

}  // namespace watchbill::pool
