// Products only notice that some number is not finite. This finds out which, and why.
#pragma once

#include "headrace/kernel.h"
#include "runtime/rows.h"

namespace hr::kernel {

/// Throws an `InputError` that names the bad element of x or the bad entry of k(x, z).
/// With `paired`, only the entries of matching rows count.
[[noreturn]] void explain_not_finite(Call& call, const Kernel& kernel, const Rows& x, std::string_view z_name,
                                     const Rows& z, bool paired = false);

/// Runs `work`, waits for it, and explains a NaN or infinity that it saw.
template <class Work>
void run_explained(Call& call, const Kernel& kernel, const Rows& x, std::string_view z_name, const Rows& z,
                   const Work& work, bool paired = false) {
  try {
    work();
    call.check_watched();
  } catch (const NotFinite&) {
    explain_not_finite(call, kernel, x, z_name, z, paired);
  }
}

}  // namespace hr::kernel
