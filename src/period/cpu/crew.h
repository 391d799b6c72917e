// A crew of one thread.
#pragma once

#include <algorithm>

#include "runtime/cpu/dealing.h"

namespace hr::period::cpu {

struct Alone {
  const Stop* stop = nullptr;

  bool is_stopped() const { return stop != nullptr && (*stop)(); }
  static constexpr int rank() { return 0; }
  static constexpr int size() { return 1; }
  static void sync() {}
  static int increment(int& counter) { return counter++; }

  template <class Task>
  static void each(int n, const Task& task) {
    for (int i = 0; i < n; ++i) task(i);
  }

  template <class T, class Combine>
  static T reduce(const T& value, const Combine& /*combine*/) {
    return value;
  }

  /// Calls `put(i, sum of the terms before i)`, and returns the sum of all.
  template <class Term, class Put>
  static auto scan(int n, const Term& term, const Put& put) {
    decltype(term(0)) sum{};
    for (int i = 0; i < n; ++i) {
      const auto own = term(i);
      put(i, sum);
      sum = sum + own;
    }
    return sum;
  }

  template <class T, class Less>
  static void sort(T* values, int n, const Less& less) {
    std::sort(values, values + n, less);
  }
};

}  // namespace hr::period::cpu
