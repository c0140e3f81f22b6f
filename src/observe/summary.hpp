// What a journal's entries add up to, and whether the files in it are still as they were.
#pragma once

#include <cstring>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/fields.hpp"
#include "preload/protocol.hpp"

namespace watchbill::observe {

// Calls `take` with each entry and all of its bytes. Returns false if one is cut short.
template <typename Take>
bool for_each_entry(std::string_view entries, const Take& take) {
  for (Entry entry{}; entries.size() >= sizeof entry; entries.remove_prefix(entry.length)) {
    std::memcpy(&entry, entries.data(), sizeof entry);
    if (entry.length <= sizeof entry || entry.length > entries.size() ||
        entries[entry.length - 1] != '\0') {
      return false;
    }
    take(entry, entries.substr(0, entry.length));
  }
  return entries.empty();
}

struct Listing {
  std::int64_t time;      // at which it was first listed
  std::int64_t modified;  // the directory's time then
  FIELDS(Listing, time, modified)
};

// A stamp is "<size> <time in ns>" for a file, "present" for anything else, "absent", or
// "-> <target>" for a link that was read.
struct Summary {
  // What was read and not made, by directory: each name and its stamp, with a NUL after both.
  std::map<std::string, std::string> files;
  std::map<std::string, std::string> sources;  // the stamps of .py files, if Python watches code
  std::map<std::string, Listing> listed;
  std::set<std::string> made;     // they are there now, and were not before
  std::set<std::string> changed;  // they were there before, and were written, replaced or removed
  std::set<std::string> removed;  // those among them that were removed or moved away
  std::set<std::string> cut_short;
  std::set<std::string> refused;
  std::set<std::string> unobserved;  // programs
  std::set<std::string> notes;
  bool whole = true;
  FIELDS(Summary, files, sources, listed, made, changed, removed, cut_short, refused, unobserved,
         notes, whole)
};

// From the entries of a process's memory, and those of journal files.
Summary summarise(std::string_view memory, std::span<const std::string_view> files);

struct Change {
  std::string name;
  std::string before;
  std::string now;
};

// The first of a directory's files that no longer has its stamp.
std::optional<Change> first_change(const std::string& directory, std::string_view stamps);

}  // namespace watchbill::observe
