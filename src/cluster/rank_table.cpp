// The command line is a heading, then each distinct layout of a node's ranks, then the program's
// words. Those are each marked, since a bare ":" would start a second program in any launcher.
#include "cluster/rank_table.hpp"

#include <map>
#include <stdexcept>

#include "cluster/node_list.hpp"
#include "cluster/ranks.hpp"

namespace watchbill {
namespace {

constexpr char program_mark = '+';

// The vectors have an item for each node.
struct RankHeading {
  std::string launch;
  bool one_host = false;
  std::vector<std::string> names;
  std::vector<int> tasks;
  std::vector<std::size_t> layouts;  // positions in the command line
  FIELDS(RankHeading, launch, one_host, names, tasks, layouts)
};

struct RankLayout {
  Gpus gpus;
  std::vector<RankPlace> ranks;
  FIELDS(RankLayout, gpus, ranks)
};

// A node's position and the rank's position there.
std::pair<std::size_t, std::size_t> locate(const RankHeading& heading) {
  if (heading.tasks == std::vector{1} && own_rank().value_or(0) == 0) return {0, 0};
  if (!heading.one_host) {
    const auto node = find_host(heading.names, own_host());
    if (const auto local = own_local_rank(); node && local) return {*node, *local};
  }
  const auto rank = own_rank();
  if (!rank) throw std::runtime_error("the launcher did not say which rank this is");
  std::size_t node = 0;
  int local = *rank;
  for (const int tasks : heading.tasks) {
    if (local < tasks) return {node, local};
    local -= tasks;
    ++node;
  }
  throw std::runtime_error("the launcher started more ranks than were asked for");
}

}  // namespace

std::vector<std::string> rank_arguments(const RankTable& table,
                                        const std::vector<std::string>& program) {
  RankHeading heading{table.launch, table.one_host};
  std::vector<std::string> words(1);
  std::map<std::string, std::size_t> positions;
  for (const auto& node : table.nodes) {
    const auto [layout, is_new] =
        positions.emplace(json_text(RankLayout{node.gpus, node.ranks}), words.size());
    if (is_new) words.push_back(layout->first);
    heading.names.push_back(node.name);
    heading.tasks.push_back(static_cast<int>(node.ranks.size()));
    heading.layouts.push_back(layout->second);
  }
  words.front() = json_text(heading);
  for (const auto& word : program) words.push_back(program_mark + word);
  return words;
}

OwnRank find_own_rank(const std::vector<std::string>& arguments) {
  const auto heading = Json::parse(arguments.at(0)).get<RankHeading>();
  const auto [node, local] = locate(heading);
  const auto layout = Json::parse(arguments.at(heading.layouts.at(node))).get<RankLayout>();
  const std::string& name = heading.names.at(node);
  if (local >= layout.ranks.size()) {
    throw std::runtime_error("the launcher put more ranks on " + name + " than were booked there");
  }
  const RankPlace& place = layout.ranks.at(local);
  OwnRank own{place.cpus, gpu_mask(layout.gpus, place.gpus), {}};
  own.environment[rank_marker] = rank_mark(heading.launch, name);
  for (const auto& word : arguments) {
    if (word.starts_with(program_mark)) own.program.push_back(word.substr(1));
  }
  return own;
}

}  // namespace watchbill
