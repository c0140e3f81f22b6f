#include "schedule/ledger.hpp"

#include <algorithm>
#include <map>

namespace watchbill::scheduling {
namespace {

void take_lowest(std::vector<int>& free, std::size_t count, std::vector<int>& taken) {
  for (; count > 0 && !free.empty(); --count) {
    taken.push_back(free.back());
    free.pop_back();
  }
}

void put_back(std::vector<int>& free, int position) {
  free.insert(std::ranges::upper_bound(free, position, std::greater<>()), position);
}

// From the fullest socket that holds them all, else from as few as possible.
std::vector<int> take_cores(std::vector<std::vector<int>>& sockets, std::size_t count) {
  std::vector<int> taken;
  taken.reserve(count);
  while (taken.size() < count) {
    const std::size_t wanted = count - taken.size();
    auto& socket = *std::ranges::min_element(sockets, {}, [&](const std::vector<int>& free) {
      return free.size() >= wanted ? std::pair(0, free.size() - wanted)
                                   : std::pair(1, wanted - free.size());
    });
    take_lowest(socket, wanted, taken);
  }
  return taken;
}

}  // namespace

Ledger::Ledger(const std::vector<Capacity>& nodes) : rooms_(nodes) {
  for (const Capacity& capacity : nodes) {
    Node& node = nodes_.emplace_back();
    std::map<int, int> numbers;
    for (const int socket : capacity.core_sockets) {
      node.socket_of.push_back(numbers.try_emplace(socket, numbers.size()).first->second);
    }
    node.free_cores.resize(numbers.size());
    for (int core = static_cast<int>(node.socket_of.size()) - 1; core >= 0; --core) {
      node.free_cores[node.socket_of[core]].push_back(core);
    }
    for (int gpu = capacity.gpus - 1; gpu >= 0; --gpu) node.free_gpus.push_back(gpu);
  }
}

Booking Ledger::book(const Claim& claim, std::vector<Order>& orders) {
  rooms_.take(claim);
  load(claim, orders);
  Node& node = nodes_[index(claim.node)];
  Share share{.node = claim.node,
              .tasks = claim.tasks,
              .cores = take_cores(node.free_cores, claim.cores),
              .memory = claim.memory.value_or(rooms_[claim.node].memory_share(claim.cores))};
  take_lowest(node.free_gpus, claim.gpus, share.gpus);
  return {claim, std::move(share)};
}

void Ledger::load(const Claim& claim, std::vector<Order>& orders) {
  auto& loaded = nodes_[index(claim.node)].loaded;
  for (const Input& input : claim.shared) {
    if (std::ranges::count(loaded, input.id, &Input::id) == 0) loaded.push_back(input);
  }
  const Room& room = rooms_[claim.node];
  for (auto input = loaded.begin(); input != loaded.end() && room.free_memory(loaded) < 0;) {
    if (room.uses(input->id)) {
      ++input;
    } else {
      orders.emplace_back(DropShared{claim.node, input->id});
      input = loaded.erase(input);
    }
  }
}

void Ledger::release(const Booking& booking) {
  rooms_.give_back(booking.claim);
  Node& node = nodes_[index(booking.claim.node)];
  for (const int core : booking.share.cores) put_back(node.free_cores[node.socket_of[core]], core);
  for (const int gpu : booking.share.gpus) put_back(node.free_gpus, gpu);
}

void Ledger::drop_everywhere(SharedId input, std::vector<Order>& orders) {
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    const auto node = static_cast<NodeId>(i);
    const auto dropped =
        std::erase_if(nodes_[i].loaded, [&](const Input& loaded) { return loaded.id == input; });
    if (dropped > 0 && !rooms_.lost(node)) orders.emplace_back(DropShared{node, input});
  }
}

}  // namespace watchbill::scheduling
