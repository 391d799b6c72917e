// What a call can throw. A message names the call, the argument, the first offending place and the way out.
#pragma once

#include <stdexcept>

namespace hr {

struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A bad argument or a damaged file.
struct InputError : Error {
  using Error::Error;
};

/// The budget, or the device itself, has too little memory.
struct MemoryError : Error {
  using Error::Error;
};

/// A matrix that must be positive definite is not.
struct NumericalError : Error {
  using Error::Error;
};

/// A device is absent, or failed.
struct DeviceError : Error {
  using Error::Error;
};

/// `Context::cancelled` returned true. The library stays usable.
struct Cancelled : Error {
  using Error::Error;
};

}  // namespace hr
