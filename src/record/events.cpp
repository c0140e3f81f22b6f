#include "record/events.hpp"

#include "base/lenient.hpp"

namespace watchbill::events {
namespace {

template <typename... Kinds>
void read_as(const std::string& kind, Json& object, std::variant<Kinds...>& event) {
  std::ignore =
      ((kind == Kinds::kind && take_leniently(object, event.template emplace<Kinds>())) || ...);
}

}  // namespace

Any read(Json object) {
  Any event;
  const auto kind = object.find("event");
  if (kind != object.end() && kind->is_string()) {
    read_as(kind->get_ref<const std::string&>(), object, event);
  }
  return event;
}

const std::string* step_of(const Any& event) {
  return std::visit(
      [](const auto& each) -> const std::string* {
        if constexpr (requires { each.step; }) return &each.step;
        return nullptr;
      },
      event);
}

}  // namespace watchbill::events
