// What many pieces have in common, and so is sent down each stream only once: a group's function,
// the driver's state, and the values that make up that state.
#pragma once

#include <atomic>
#include <unordered_map>

#include "pool/stream.hpp"

namespace watchbill::pool {

struct Definition {
  DefinitionId id = 0;
  std::string bytes;
  // The other end may forget it once it is closed to new users and has none left.
  std::atomic<bool> closed = false;
  std::atomic<std::int64_t> users = 0;

  Definition() = default;
  Definition(const Definition&) = delete;
  Definition& operator=(const Definition&) = delete;
  virtual ~Definition();

  // A part is sent ahead of the definitions that have it.
  void add_part(std::shared_ptr<Definition> part);
  [[nodiscard]] const std::vector<std::shared_ptr<Definition>>& parts() const { return parts_; }

 private:
  std::vector<std::shared_ptr<Definition>> parts_;
};

struct DefineRecord {
  DefinitionId id;
  std::vector<DefinitionId> parts;
  std::string_view bytes;
};
DefineRecord read_define(std::string_view body);

// Those that the other end of one stream holds.
class Definitions {
 public:
  // Sends it unless it is there already. Returns how many bytes that took.
  std::uint64_t provide(const std::shared_ptr<Definition>& definition, Outflow& outflow);
  [[nodiscard]] std::shared_ptr<Definition> find(DefinitionId id) const;

 private:
  std::uint64_t send(const std::shared_ptr<Definition>& definition, Outflow& outflow);

  std::unordered_map<DefinitionId, std::shared_ptr<Definition>> held_;
};

}  // namespace watchbill::pool
