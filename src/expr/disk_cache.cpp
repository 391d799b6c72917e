#include "expr/disk_cache.h"

#include <fmt/format.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstdlib>

#include "runtime/file.h"

namespace hr::expr {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kDigits = 32;

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::optional<fs::path> path_for(std::string_view key) {
  for (const auto& [variable, below] :
       {std::pair("HEADRACE_CACHE_DIR", ""), {"XDG_CACHE_HOME", "headrace"}, {"HOME", ".cache/headrace"}}) {
    const char* folder = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): only read
    if (folder != nullptr && *folder != '\0') return fs::path(folder) / below / (digest(key) + ".kernel");
  }
  return {};
}

/// What a file starts with. It covers the key too, so that a file under another's name is a miss.
std::string seal(std::string_view key, std::string_view code) { return digest(digest(key) + digest(code)); }

}  // namespace

std::optional<std::string> find_cached(std::string_view key) {
  constexpr std::uintmax_t kLargest = 1U << 28;
  const std::optional<fs::path> path = path_for(key);
  if (!path) return {};
  try {
    const std::string bytes = read_file(*path, std::min(fs::file_size(*path), kLargest));
    std::string code = bytes.substr(std::min(kDigits, bytes.size()));
    if (bytes.starts_with(seal(key, code))) return code;
  } catch (const fs::filesystem_error&) {  // NOLINT(bugprone-empty-catch): a miss
  }
  return {};
}

void keep_cached(std::string_view key, std::string_view code) {
  const std::optional<fs::path> path = path_for(key);
  if (!path) return;
  try {
    fs::create_directories(path->parent_path());
    replace_file(*path, seal(key, code).append(code));
  } catch (const fs::filesystem_error&) {  // NOLINT(bugprone-empty-catch): the next process compiles again
  }
}

}  // namespace hr::expr
