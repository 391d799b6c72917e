// Random numbers that are the same on every device and with every standard library.
#pragma once

#include <cstdint>

namespace hr {

/// Element `counter` of the SplitMix64 sequence that starts at `seed`.
constexpr std::uint64_t random_bits(std::uint64_t seed, std::uint64_t counter) {
  std::uint64_t z = seed + (counter + 1) * 0x9e3779b97f4a7c15ULL;
  z = (z ^ (z >> 30U)) * 0xbf58476d1ce4e5b9ULL;
  z = (z ^ (z >> 27U)) * 0x94d049bb133111ebULL;
  return z ^ (z >> 31U);
}

/// Uniform below `bound`, up to a bias of bound / 2^64.
constexpr std::int64_t random_below(std::uint64_t seed, std::uint64_t counter, std::int64_t bound) {
  return static_cast<std::int64_t>(random_bits(seed, counter) % static_cast<std::uint64_t>(bound));
}

}  // namespace hr
