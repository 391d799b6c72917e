// The one format of all fitted models: safetensors, with a checksum. docs/model-files.md has the layout.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "headrace/array.h"

namespace hr {

/// The caller's own text, which travels with a model.
using Metadata = std::map<std::string, std::string>;

struct ModelFile {
  std::string kind;
  std::string settings;  ///< JSON, whose meaning belongs to the kind.
  Metadata metadata;
  std::map<std::string, Array> arrays;  ///< On the host, in C order.

  std::string to_bytes() const;
  /// Runs no code and checks every size. `origin` names the bytes in messages.
  static ModelFile from_bytes(std::string_view bytes, std::string_view origin);

  /// Replaces `path` whole or not at all. Failures of the system are `std::filesystem::filesystem_error`.
  void save(const std::filesystem::path& path) const;
  static ModelFile load(const std::filesystem::path& path);
};

}  // namespace hr
