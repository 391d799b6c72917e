// What this build can do on this machine.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "headrace/array.h"

namespace hr {

struct GpuInfo {
  Device device;
  std::string name;
  Index memory = 0;
  int capability = 0;  ///< 90 for Hopper.
};

struct Info {
  std::string version;
  std::string simd;                       ///< The instruction set in use.
  std::vector<std::string> simd_targets;  ///< All that this CPU can run, best first.
  std::string blas;
  int threads = 0;
  std::vector<GpuInfo> gpus;
  std::string gpu_status;  ///< Why `gpus` is empty.
};

/// Starts CUDA, if there is a GPU.
Info info();

/// Makes later calls use one of `Info::simd_targets`; "" restores the best.
void set_simd_target(std::string_view name);

}  // namespace hr
