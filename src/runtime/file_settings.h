// Writing and reading the JSON of a model file's settings.
#pragma once

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>

#include "headrace/error.h"
#include "headrace/model_file.h"

namespace hr {

using nlohmann::json;

template <class Enum, std::size_t N>
const char* write_enum(Enum value, const std::array<const char*, N>& names) {
  return names.at(static_cast<std::size_t>(value));
}

template <class Enum, std::size_t N>
Enum read_enum(const json& name, const std::array<const char*, N>& names) {
  const auto found = std::find(names.begin(), names.end(), name.get<std::string>());
  if (found == names.end()) throw std::out_of_range("an unknown name");
  return static_cast<Enum>(found - names.begin());
}

template <class T>
json write_optional(const std::optional<T>& value) {
  return value ? json(*value) : json();
}

template <class T>
std::optional<T> read_optional(const json& value) {
  return value.is_null() ? std::nullopt : std::optional(value.get<T>());
}

/// Runs `read` on the file's settings, turning a missing or mistyped field into the library's error.
template <class Read>
void read_settings(const ModelFile& file, const Read& read) {
  try {
    read(json::parse(file.settings));
    return;
  } catch (const json::exception&) {    // NOLINT(bugprone-empty-catch): both end in the error below
  } catch (const std::out_of_range&) {  // NOLINT(bugprone-empty-catch)
  }
  throw InputError("load: the file is damaged: a setting is missing or of the wrong type.");
}

}  // namespace hr
