// The library as a whole: its own file, and the other libraries of its process.
#pragma once

#include <cstddef>

namespace watchbill::observe {

// "" if the path has a space or a colon in it, which LD_PRELOAD cannot hold.
const char* preloadable_path();

// Writes "LD_PRELOAD=...", with this library after `theirs`.
void write_preload(char* entry, std::size_t room, const char* theirs);

// Notes a program or a library that the loader has opened.
void note_loaded(const char* name);

// Leads the calls of the libraries that are loaded, and of those that will be, to the hooks.
void attach();

}  // namespace watchbill::observe
