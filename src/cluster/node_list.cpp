#include "cluster/node_list.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <unordered_set>

#include "base/refusal.hpp"
#include "cluster/text.hpp"

namespace watchbill {
namespace {

Refusal malformed(std::string_view text) {
  return Refusal(fmt::format("cannot read '{:.80}' as a list of nodes or CPUs", text),
                 "write names and ranges, such as n1,n[08-12]");
}

void require_at_most(std::size_t count, std::size_t limit, std::string_view text) {
  if (count <= limit) return;
  throw Refusal(fmt::format("the list '{:.80}' has more than {} entries", text, limit),
                "check it for a mistyped range");
}

// Names go on launchers' command lines, where anything else could pass for an option or a list.
void require_name(std::string_view name) {
  const auto allowed = [](unsigned char letter) {
    return (letter < 128 && std::isalnum(letter) != 0) || letter == '-' || letter == '.' ||
           letter == '_';
  };
  if (!name.empty() && name.size() <= longest_node_name && name.front() != '-' &&
      std::ranges::all_of(name, allowed)) {
    return;
  }
  throw Refusal(fmt::format("'{:.80}' is not the name of a node", name),
                fmt::format("a name is at most {} letters, digits, dots, dashes and underscores",
                            longest_node_name));
}

// "08-10,3" gives "08", "09", "10", "3".
std::vector<std::string> expand_ranges(std::string_view text, std::size_t limit) {
  constexpr std::size_t most_digits = 9;
  std::vector<std::string> numbers;
  for (const std::string_view range : fields_of(text, ",")) {
    const auto dash = range.find('-');
    const auto low = range.substr(0, dash);
    const auto first = whole_number(low);
    const auto last = dash == std::string_view::npos ? first : whole_number(range.substr(dash + 1));
    if (!first || !last || *last < *first || low.size() > most_digits) throw malformed(text);
    require_at_most(numbers.size() + (*last - *first) + 1, limit, text);
    for (std::int64_t number = *first; number <= *last; ++number) {
      numbers.push_back(fmt::format("{:0{}}", number, low.size()));
    }
  }
  if (numbers.empty()) throw malformed(text);
  return numbers;
}

// One name, with any number of bracketed ranges in it.
std::vector<std::string> expand_pattern(std::string_view pattern) {
  std::vector<std::string> names{""};
  for (auto rest = pattern; !rest.empty();) {
    std::vector<std::string> endings;
    auto end = rest.find(rest.front() == '[' ? ']' : '[');
    if (rest.front() == '[') {
      if (end == std::string_view::npos) throw malformed(pattern);
      endings = expand_ranges(rest.substr(1, end++ - 1), most_nodes);
    } else {
      endings.emplace_back(rest.substr(0, end));
    }
    rest.remove_prefix(std::min(end, rest.size()));
    require_at_most(names.size() * endings.size(), most_nodes, pattern);
    std::vector<std::string> longer;
    for (const auto& name : names) {
      for (const auto& ending : endings) require_name(longer.emplace_back(name + ending));
    }
    names = std::move(longer);
  }
  return names;
}

std::string_view short_name(std::string_view name) { return name.substr(0, name.find('.')); }

}  // namespace

std::vector<std::string> expand_node_list(std::string_view text) {
  std::vector<std::string> names;
  bool in_brackets = false;
  std::size_t start = 0;
  for (std::size_t at = 0; at <= text.size(); ++at) {
    if (at < text.size()) {
      if (text[at] == '[' || text[at] == ']') in_brackets = text[at] == '[';
      if (in_brackets || !mentions(", \t\r\n", text.substr(at, 1))) continue;
    }
    if (at > start) {
      const auto more = expand_pattern(text.substr(start, at - start));
      require_at_most(names.size() + more.size(), most_nodes, text);
      names.insert(names.end(), more.begin(), more.end());
    }
    start = at + 1;
  }
  return names;
}

std::vector<int> expand_cpu_list(std::string_view text) {
  std::vector<int> cpus;
  for (const auto& number : expand_ranges(text, most_cpus)) cpus.push_back(std::stoi(number));
  return cpus;
}

std::vector<std::string> hosts_in_file(std::string_view contents) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (contents.starts_with(byte_order_mark)) contents.remove_prefix(byte_order_mark.size());
  std::vector<std::string> names;
  std::unordered_set<std::string> seen;
  for (const auto& line : fields_of(contents, "\r\n")) {
    const auto words = fields_of(line.substr(0, line.find('#')), " \t:");
    if (words.empty() || !seen.insert(words.front()).second) continue;
    require_name(words.front());
    names.push_back(words.front());
    require_at_most(names.size(), most_nodes, names.front());
  }
  return names;
}

std::optional<std::size_t> find_host(const std::vector<std::string>& names, std::string_view host) {
  auto found = std::ranges::find(names, host);
  if (found == names.end()) {
    const auto alike = [&](std::string_view name) { return short_name(name) == short_name(host); };
    if (std::ranges::count_if(names, alike) != 1) return std::nullopt;
    found = std::ranges::find_if(names, alike);
  }
  return found - names.begin();
}

}  // namespace watchbill
