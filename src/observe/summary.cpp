#include "observe/summary.hpp"

#include <fmt/compile.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <climits>

#include "base/files.hpp"

namespace watchbill::observe {
namespace {

constexpr std::string_view link_mark = "-> ";

struct Event {
  Kind kind;
  bool remote;
  std::int64_t size;
  std::int64_t time;
  std::string_view path;
  std::string_view second;
};

Event event_of(const Entry& entry, std::string_view bytes) {
  const std::string_view path(bytes.data() + sizeof entry);
  const auto rest = bytes.substr(sizeof entry + path.size() + 1);
  return {entry.kind, entry.remote, entry.size, entry.time, path, rest.substr(0, rest.find('\0'))};
}

// One name for a path that two calls spell differently. ".." cannot be undone without the disk.
std::string plain(std::string_view path) {
  if (path.find("/.") == std::string_view::npos && path.find("//") == std::string_view::npos) {
    return std::string(path);
  }
  Path whole(path);
  std::error_code problem;
  if (std::ranges::count(whole, "..") > 0) {
    auto directory = std::filesystem::weakly_canonical(whole.parent_path(), problem);
    if (!problem) whole = directory / whole.filename();
  }
  whole = whole.lexically_normal();
  return whole.has_filename() ? whole : whole.parent_path();
}

std::string file_stamp(std::int64_t size, std::int64_t time) {
  return fmt::format(FMT_COMPILE("{} {}"), size, time);
}

std::string stamp_now(const std::string& path, bool as_link = false) {
  if (as_link) {
    std::array<char, PATH_MAX> target;
    const auto size = readlink(path.c_str(), target.data(), target.size());
    if (size > 0) return std::string(link_mark).append(target.data(), size);
  }
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return "absent";
  if (!S_ISREG(status.st_mode)) return "present";
  return file_stamp(status.st_size,
                    std::int64_t{status.st_mtim.tv_sec} * 1'000'000'000 + status.st_mtim.tv_nsec);
}

void append_stamp(std::string& text, const Event& event) {
  if (event.kind == Kind::absent || event.kind == Kind::present) {
    text += event.kind == Kind::absent ? "absent" : "present";
  } else if (event.kind == Kind::link) {
    text.append(link_mark).append(event.second);
  } else {
    std::array<char, 48> digits;
    text.append(digits.data(),
                fmt::format_to(digits.data(), FMT_COMPILE("{} {}"), event.size, event.time));
  }
}

// Follows each name through the changes, in order, to find whose contents it ends with.
class Changes {
 public:
  explicit Changes(Summary& summary) : summary_(summary) {}

  void apply(const Event& event) {
    auto path = plain(event.path);
    touched_.insert(path);
    if (event.kind == Kind::created) {
      summary_.made.insert(path);
    } else if (event.kind == Kind::modified) {
      if (!summary_.made.contains(path)) summary_.changed.insert(path);
    } else if (event.kind == Kind::cut_short) {
      summary_.cut_short.insert(path);
    } else if (event.kind == Kind::refused) {
      summary_.refused.insert(path);
    } else if (event.kind == Kind::renamed && !event.second.empty()) {
      rename(path, plain(event.second), event.size != 0);
    } else {
      remove(path);
    }
  }

  [[nodiscard]] bool any() const { return !touched_.empty(); }
  [[nodiscard]] bool touched(const std::string& path) const { return touched_.contains(path); }

 private:
  void remove(const std::string& path) {
    summary_.cut_short.erase(path);
    if (summary_.made.erase(path) != 0) return;
    summary_.changed.insert(path);
    summary_.removed.insert(path);
  }

  void rename(const std::string& from, const std::string& to, bool replaces) {
    const bool stays_theirs = replaces && !summary_.made.contains(to);
    const bool was_made = summary_.made.contains(from);
    for (auto* paths : {&summary_.made, &summary_.cut_short}) move_tree(*paths, from, to);
    if (!was_made) remove(from);
    if (stays_theirs) summary_.made.erase(to);
    if (stays_theirs || !was_made) summary_.changed.insert(to);
    touched_.insert(to);
  }

  void move_tree(std::set<std::string>& paths, const std::string& from, const std::string& to) {
    std::vector<std::string> moved(paths.lower_bound(from + '/'), paths.lower_bound(from + '0'));
    if (paths.contains(from)) moved.push_back(from);
    paths.erase(to);
    for (const auto& path : moved) {
      paths.erase(path);
      touched_.insert(*paths.insert(to + path.substr(from.size())).first);
    }
  }

  Summary& summary_;
  std::set<std::string> touched_;
};

// The first sight of each path, in the order of sight. A step may open a million files, so this is
// one table and no allocation for each.
class Sightings {
 public:
  explicit Sightings(std::size_t most) : slots_(std::bit_ceil(2 * most + 2)) { all.reserve(most); }

  void add(const Event& event) {
    const bool is_link = event.kind == Kind::link;
    for (auto at = std::hash<std::string_view>{}(event.path);; ++at) {
      auto& slot = slots_[at & (slots_.size() - 1)];
      if (slot == 0) {
        all.push_back(event);
        slot = all.size();
        return;
      }
      Event& first = all[slot - 1];
      if (first.path != event.path || (first.kind == Kind::link) != is_link) continue;
      if (first.kind == Kind::absent) first = event;  // it was waited for
      if (first.kind == Kind::looked && event.kind == Kind::read) first.kind = Kind::read;
      return;
    }
  }

  std::vector<Event> all;

 private:
  std::vector<std::uint32_t> slots_;
};

void add_files(Summary& summary, const std::vector<Event>& sightings, const Changes& changes) {
  std::string_view directory;
  std::string* stamps = nullptr;
  for (const Event& event : sightings) {
    bool as_it_is_now = false;
    if (changes.any()) {
      // What it read and then changed must stay as it was left. The rest is its own work.
      const auto path = plain(event.path);
      as_it_is_now = changes.touched(path) && !summary.refused.contains(path);
      if (as_it_is_now && (event.kind != Kind::read || !summary.changed.contains(path))) continue;
    }
    // A launcher's files, and those on another node's own disk, cannot be looked at again.
    if (event.remote && event.kind != Kind::absent &&
        access(std::string(event.path).c_str(), F_OK) != 0) {
      continue;
    }
    if (event.kind == Kind::source) {
      append_stamp(summary.sources[std::string(event.path)], event);
      continue;
    }
    const auto slash = event.path.rfind('/');
    if (stamps == nullptr || event.path.substr(0, slash) != directory) {
      directory = event.path.substr(0, slash);
      stamps = &summary.files[std::string(directory)];
    }
    stamps->append(event.path.substr(slash + 1)).push_back('\0');
    if (as_it_is_now) {
      *stamps += stamp_now(std::string(event.path));
    } else {
      append_stamp(*stamps, event);
    }
    stamps->push_back('\0');
  }
}

}  // namespace

Summary summarise(std::string_view memory, std::span<const std::string_view> files) {
  Summary summary;
  std::size_t count = 0;
  const auto each_entry = [&](const auto& take) {
    for (const auto file : files) summary.whole = for_each_entry(file, take) && summary.whole;
    for_each_entry(memory, [&](const Entry& entry, std::string_view bytes) {
      if (!entry.in_file || files.empty()) take(entry, bytes);
    });
  };
  each_entry([&](const Entry&, std::string_view) { ++count; });

  Sightings sightings(count);
  std::vector<Event> changed;
  std::set<std::string> started;
  each_entry([&](const Entry& entry, std::string_view bytes) {
    const Event event = event_of(entry, bytes);
    if (is_change(event.kind)) {
      changed.push_back(event);
    } else if (event.kind == Kind::note) {
      summary.notes.emplace(event.path);
    } else if (event.kind == Kind::program || event.kind == Kind::started) {
      (event.kind == Kind::program ? summary.unobserved : started).insert(plain(event.path));
    } else if (event.kind == Kind::listed) {
      summary.listed.emplace(plain(event.path), Listing{event.size, event.time});
    } else {
      sightings.add(event);
    }
  });
  std::erase_if(summary.unobserved, [&](const auto& path) { return started.contains(path); });

  std::ranges::stable_sort(changed, {}, &Event::time);
  Changes changes(summary);
  for (const Event& event : changed) changes.apply(event);
  std::erase_if(summary.listed, [&](const auto& each) { return changes.touched(each.first); });
  add_files(summary, sightings.all, changes);
  return summary;
}

std::optional<Change> first_change(const std::string& directory, std::string_view stamps) {
  const auto next_text = [&] {
    const auto text = stamps.substr(0, stamps.find('\0'));
    stamps.remove_prefix(std::min(text.size() + 1, stamps.size()));
    return text;
  };
  for (std::string path = directory + '/'; !stamps.empty(); path.resize(directory.size() + 1)) {
    const auto name = next_text();
    const auto before = next_text();
    auto now = stamp_now(path.append(name), before.starts_with(link_mark));
    if (now != before) return Change{std::string(name), std::string(before), std::move(now)};
  }
  return std::nullopt;
}

}  // namespace watchbill::observe
