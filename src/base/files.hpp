// Reading and replacing whole files.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace watchbill {

using Path = std::filesystem::path;

// Nothing if the file cannot be read; errno then says why.
std::optional<std::string> read_file(const Path& path);

// A reader sees the old contents or the new, never a part. Throws std::system_error.
void write_atomically(const Path& path, std::string_view contents);

}  // namespace watchbill
