// A fused pass as a kernel that is compiled when it is needed.
#pragma once

#include <map>

#include "ad/cuda/kernels.h"
#include "ad/sweep.h"

namespace hr::ad::cuda {

/// The source has only a sweep's structure. Extents, strides, addresses and numbers are *words* among the kernel's
/// parameters, so one kernel serves every grid and spacing, and each word is an operand that takes no register.
class SweepSource {
 public:
  explicit SweepSource(const Sweep& sweep);

  const std::string& text() const { return text_; }
  int threads() const { return threads_; }
  std::vector<Index> words(const Sweep& sweep, const SweepJob& job) const;

 private:
  /// The first words. The program's invariants follow.
  enum Word : std::uint8_t { kAlarm, kWithDerivatives, kInvariants };

  std::string word(Index value);
  /// Of the element `offset` of a job's array.
  std::string address(int array, DType dtype, Index offset);
  /// `strides . row`, declared at its first use.
  std::string place(const Shape& strides);
  std::string element(const Access& access);

  void add_coordinates(const Sweep& sweep);
  void add_loads(const Sweep& sweep);
  void add_stores(const Sweep& sweep);

  std::string text_;
  int threads_;
  std::vector<Index> words_;
  std::vector<std::pair<std::size_t, int>> addresses_;  // A word, and the array that it counts bytes from.
  std::map<std::vector<Index>, std::string> places_;
};

}  // namespace hr::ad::cuda
