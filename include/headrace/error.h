// What a call can throw. A message names the call, the argument, the first offending place and the way out.
#pragma once

#include <cstdint>
#include <stdexcept>

namespace hr {

/// What a call on a batch does about a bad item, which never spoils the others.
enum class Errors : std::uint8_t {
  raise,  ///< Throws, naming it.
  flag,   ///< Gives it NaN and a status.
};

struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A bad argument or a damaged file.
struct InputError : Error {
  using Error::Error;
};

/// A subscript that does not fit its array.
struct IndexError : InputError {
  using InputError::InputError;
};

/// The budget, or the device itself, has too little memory.
struct MemoryError : Error {
  using Error::Error;
};

/// The numbers have no answer, as when a matrix that must be positive definite is not.
struct NumericalError : Error {
  using Error::Error;
};

/// A device is absent, or failed.
struct DeviceError : Error {
  using Error::Error;
};

/// `Context::canceled` returned true. The library stays usable.
struct Canceled : Error {
  using Error::Error;
};

}  // namespace hr
