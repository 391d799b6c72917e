// What the C++ tests share.
#pragma once

#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "headrace/headrace.h"
#include "runtime/portable.h"

namespace hr::test {

/// A suite that runs on each device present.
class OnDevice : public testing::TestWithParam<Device> {
 protected:
  static Context context(std::optional<Index> memory = {}) { return {.devices = {GetParam()}, .memory = memory}; }
};

inline auto each_device() {
  std::vector devices{Device::cpu()};
  if (!info().gpus.empty()) devices.push_back(Device::cuda());
  return testing::ValuesIn(devices);
}

/// Runs `check` with each instruction set.
template <class Check>
void with_each_simd_target(const Check& check) {
  for (const std::string& target : info().simd_targets) {
    SCOPED_TRACE(target);
    set_simd_target(target);
    check();
  }
  set_simd_target("");
}

inline Array normal(Index rows, Index cols, DType dtype, unsigned seed) {
  std::mt19937 generator(seed);
  std::normal_distribution<double> draw;
  Array array = Array::empty({rows, cols}, dtype);
  const Grid grid(array);
  for (Index i = 0; i < rows * cols; ++i) grid.set(i / cols, i % cols, draw(generator));
  return array;
}

}  // namespace hr::test
