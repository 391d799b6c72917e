// Writing and reading the JSON of a model file's settings.
#pragma once

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "headrace/error.h"
#include "headrace/model_file.h"

/// Reads only whole numbers in the type's range. The library's own rule would cast any number.
template <std::integral T>
  requires(!std::same_as<T, bool>)
struct nlohmann::adl_serializer<T> {  // NOLINT(readability-identifier-naming)
  static void to_json(json& text, T value) { nlohmann::to_json(text, value); }

  static void from_json(const json& text, T& value) {
    const auto take = [&](auto number) {
      if (!std::in_range<T>(number)) throw std::out_of_range("an integer out of range");
      value = static_cast<T>(number);
    };
    text.is_number_unsigned() ? take(text.get_ref<const std::uint64_t&>()) : take(text.get_ref<const std::int64_t&>());
  }
};

namespace hr {

using nlohmann::json;

/// Throws `std::out_of_range` if the text is nested more deeply than any that we write, before that takes memory or
/// stack.
inline json parse_shallow(std::string_view text) {
  constexpr int kMaxDepth = 16;
  bool is_quoted = false;
  int depth = 0;
  for (std::size_t at = 0; at < text.size() && depth >= 0; ++at) {
    const char c = text[at];
    if (c == '\\') ++at;
    if (c == '"') is_quoted = !is_quoted;
    if (!is_quoted && (c == ']' || c == '}')) --depth;
    if (!is_quoted && (c == '[' || c == '{') && ++depth > kMaxDepth) throw std::out_of_range("nested too deeply");
  }
  return json::parse(text);
}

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
    read(parse_shallow(file.settings));
    return;
  } catch (const json::exception&) {    // NOLINT(bugprone-empty-catch): both end in the error below
  } catch (const std::out_of_range&) {  // NOLINT(bugprone-empty-catch)
  }
  throw InputError("load: the file is damaged: a setting is missing or of the wrong type.");
}

}  // namespace hr
