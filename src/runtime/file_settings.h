// Writing and reading the JSON of a model file's settings.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "headrace/error.h"
#include "headrace/model_file.h"
#include "runtime/names.h"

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
Enum read_enum(const json& name, const std::array<const char*, N>& names) {
  const auto found = std::find(names.begin(), names.end(), name.get<std::string>());
  if (found == names.end()) throw std::out_of_range("an unknown name");
  return static_cast<Enum>(found - names.begin());
}

/// A visitor of a record's fields: numbers, named enumerations, and lists and optionals of these.
struct Writer {
  json& fields;

  template <class T>
  void operator()(const char* name, const T& value) const {
    fields[name] = text_of(value);
  }

  template <class T>
  static json text_of(const T& value) {
    if constexpr (Named<T>) {
      return name_of(value);
    } else if constexpr (requires { value.has_value(); }) {
      return value ? text_of(*value) : json();
    } else if constexpr (requires { value.begin(); }) {
      json list = json::array();
      for (const auto& entry : value) list.push_back(text_of(entry));
      return list;
    } else {
      return value;
    }
  }
};

/// Reads what a `Writer` wrote.
struct Reader {
  const json& fields;

  template <class T>
  void operator()(const char* name, T& value) const {
    value = value_of<T>(fields.at(name));
  }

  template <class T>
  static T value_of(const json& text) {
    if constexpr (Named<T>) {
      return read_enum<T>(text, names_of(T()));
    } else if constexpr (std::is_same_v<T, Shape>) {
      return Shape(text.get<std::vector<Index>>());
    } else if constexpr (requires(T value) { value.has_value(); }) {
      return text.is_null() ? T() : value_of<typename T::value_type>(text);
    } else if constexpr (requires(T value) { value.clear(); }) {
      T list;
      for (const json& entry : text.get_ref<const json::array_t&>())
        list.push_back(value_of<typename T::value_type>(entry));
      return list;
    } else {
      return text.get<T>();
    }
  }
};

/// Runs `read` on the settings of a file of this kind, turning a missing or mistyped field into the library's error.
template <class Read>
void read_settings(const ModelFile& file, std::string_view kind, const Read& read) {
  if (file.kind != kind) throw InputError(fmt::format("load: the file holds a {:.60}, not a {}.", file.kind, kind));
  try {
    read(parse_shallow(file.settings));
    return;
  } catch (const json::exception&) {    // NOLINT(bugprone-empty-catch): both end in the error below
  } catch (const std::out_of_range&) {  // NOLINT(bugprone-empty-catch)
  }
  throw InputError("load: the file is damaged: a setting is missing or of the wrong type.");
}

}  // namespace hr
