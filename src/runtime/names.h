// Enumerations whose namespace has `names_of(value)`: an array of their values' names, in order.
#pragma once

#include <cstddef>

namespace hr {

template <class Enum>
concept Named = requires(Enum value) { names_of(value); };

template <Named Enum>
constexpr const char* name_of(Enum value) {
  return names_of(value).at(static_cast<std::size_t>(value));
}

}  // namespace hr
