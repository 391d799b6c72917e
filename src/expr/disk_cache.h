// Compiled code that outlives the process. The cache only ever saves time: a file that is absent, damaged or cannot be
// written is a miss.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace hr::expr {

/// In HEADRACE_CACHE_DIR, or else in headrace under XDG_CACHE_HOME or ~/.cache. `key` is all that the code depends on.
std::optional<std::string> find_cached(std::string_view key);
void keep_cached(std::string_view key, std::string_view code);

}  // namespace hr::expr
