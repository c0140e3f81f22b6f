// A record of what some Python objects hold now. All of it needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <vector>

#include "base/units.hpp"
#include "pool/surroundings.hpp"

namespace watchbill::pool {

class Witness {
 public:
  // Watches which objects this one refers to, and returns them.
  nanobind::list watch_contents(nanobind::handle object);
  // Watches which object a dict or a class has under the key, if any.
  void watch_item(nanobind::handle owner, nanobind::handle key);
  // Each look then reads the whole buffer.
  void watch_bytes(nanobind::handle buffer);
  // Watches what the function returns, by equality.
  void watch_result(nanobind::handle function);
  // The working directory and the environment.
  void watch_surroundings();
  void include(const Witness& other);

  // Whether all that is watched is as it was.
  bool holds();

  bool broken = false;  // set where something could change unseen

 private:
  struct Item {
    nanobind::object dict, key, value;
  };
  struct Contents {
    nanobind::object object;
    std::vector<nanobind::object> referents;
    [[nodiscard]] bool holds() const;
  };

  bool surroundings_hold();

  std::vector<Item> items_;
  std::vector<Contents> contents_;
  std::vector<Contents> dicts_;
  std::optional<std::uint64_t> version_;  // of `dicts_`, when they were last found unchanged
  std::vector<std::pair<nanobind::object, std::size_t>> buffers_;
  std::vector<std::pair<nanobind::object, nanobind::object>> results_;
  std::optional<Surroundings> surroundings_;
  Seconds surroundings_seen_at_ = 0;
};

void bind_witness(nanobind::module_& module);

}  // namespace watchbill::pool
