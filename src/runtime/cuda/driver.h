// NVIDIA's libraries that are loaded at run time, so that a machine without them can still load ours.
#pragma once

#include <dlfcn.h>
#include <fmt/format.h>

#include <array>
#include <climits>
#include <string>

#include "headrace/error.h"

namespace hr::cuda {

/// A library that is opened at its first use.
class Library {
 public:
  Library(const std::string& name, std::string_view advice) : handle_(dlopen(name.c_str(), RTLD_NOW)) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps this text per thread
    if (handle_ == nullptr) throw DeviceError(fmt::format("{} did not load ({}); {}.", name, dlerror(), advice));
  }

  template <class Function>
  Function* find(const char* name) const {
    void* symbol = dlsym(handle_, name);
    if (symbol == nullptr) throw DeviceError(fmt::format("CUDA lacks {}; it must be 12.4 or later.", name));
    return reinterpret_cast<Function*>(symbol);
  }

  /// Opens a library in this one's folder, if it is there.
  void open_beside(const std::string& name) const {
    std::array<char, PATH_MAX> folder{};
    if (dlinfo(handle_, RTLD_DI_ORIGIN, folder.data()) == 0)
      dlopen(fmt::format("{}/{}", folder.data(), name).c_str(), RTLD_NOW);
  }

 private:
  void* handle_;
};

#define HR_FIND(library, name) library().find<decltype(name)>(#name)

inline const Library& driver() {
  static const Library library("libcuda.so.1", "install NVIDIA's driver");
  return library;
}

}  // namespace hr::cuda
