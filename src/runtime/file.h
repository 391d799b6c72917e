// Whole files. Failures are `std::filesystem::filesystem_error`.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace hr {

/// The first `limit` bytes, or all if there are fewer.
std::string read_file(const std::filesystem::path& path, std::size_t limit);

/// Writes to a temporary name, syncs and renames, so that a crash or a full disk leaves the old file whole.
void replace_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace hr
