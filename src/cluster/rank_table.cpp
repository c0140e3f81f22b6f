// The command line is a heading, then each distinct layout of a node's ranks, then the program's
// words. Those are each marked, since a bare ":" would start a second program in any launcher.
#include "cluster/rank_table.hpp"

#include <map>
#include <stdexcept>

#include "cluster/node_list.hpp"
#include "cluster/ranks.hpp"

namespace watchbill {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankPlace, cpus, gpus)

namespace {

constexpr char program_mark = '+';

// A node's position and the rank's position there.
std::pair<std::size_t, std::size_t> locate(const Json& heading) {
  if (heading.at("tasks") == Json::array({1}) && own_rank().value_or(0) == 0) return {0, 0};
  if (!heading.at("one_host").get<bool>()) {
    const auto node = find_host(heading.at("names").get<std::vector<std::string>>(), own_host());
    if (const auto local = own_local_rank(); node && local) return {*node, *local};
  }
  const auto rank = own_rank();
  if (!rank) throw std::runtime_error("the launcher did not say which rank this is");
  std::size_t node = 0;
  int local = *rank;
  for (const int tasks : heading.at("tasks").get<std::vector<int>>()) {
    if (local < tasks) return {node, local};
    local -= tasks;
    ++node;
  }
  throw std::runtime_error("the launcher started more ranks than were asked for");
}

}  // namespace

std::vector<std::string> rank_arguments(const RankTable& table,
                                        const std::vector<std::string>& program) {
  Json heading{{"launch", table.launch}, {"one_host", table.one_host}};
  std::vector<std::string> words(1);
  std::map<std::string, std::size_t> positions;
  for (const auto& node : table.nodes) {
    const auto [layout, is_new] =
        positions.emplace(json_text({{"gpus", node.gpus}, {"ranks", node.ranks}}), words.size());
    if (is_new) words.push_back(layout->first);
    heading["names"].push_back(node.name);
    heading["tasks"].push_back(node.ranks.size());
    heading["layouts"].push_back(layout->second);
  }
  words.front() = json_text(heading);
  for (const auto& word : program) words.push_back(program_mark + word);
  return words;
}

OwnRank find_own_rank(const std::vector<std::string>& arguments) {
  const Json heading = Json::parse(arguments.at(0));
  const auto [node, local] = locate(heading);
  const Json layout = Json::parse(arguments.at(heading.at("layouts").at(node)));
  const std::string name = heading.at("names").at(node);
  if (local >= layout.at("ranks").size()) {
    throw std::runtime_error("the launcher put more ranks on " + name + " than were booked there");
  }
  const RankPlace place = layout.at("ranks").at(local);
  OwnRank own{place.cpus, gpu_mask(layout.at("gpus"), place.gpus), {}};
  own.environment[rank_marker] = rank_mark(heading.at("launch"), name);
  for (const auto& word : arguments) {
    if (word.starts_with(program_mark)) own.program.push_back(word.substr(1));
  }
  return own;
}

}  // namespace watchbill
