// Schemes that are recorded once, and then give their values and Jacobian from one fused pass.
#pragma once

#include <string>

#include "headrace/ad.h"

namespace hr::ad {

/// What may change from call to call, beside the unknowns. A number takes the type of what it meets.
using Argument = std::variant<double, ArrayView>;
/// From arrays of unknowns, and arguments, to arrays of equations.
using Scheme = std::function<std::vector<Dual>(const std::vector<Dual>& u, const std::vector<Dual>& args)>;

/// Copies share one plan, which threads may call at once.
class Plan {
 public:
  struct Result {
    std::vector<Array> values;  ///< Shaped as the scheme's results.
    Array data;                 ///< The Jacobian's entries. Zeros are stored.
  };

  /// The shapes and types are those that were recorded. Results are new arrays, on the device of `u`.
  Result operator()(const std::vector<ArrayView>& u, const std::vector<Argument>& args = {},
                    const Context& context = {}) const;

  /// (equations, unknowns).
  Shape shape() const;
  /// The Jacobian's pattern, with sorted and unique columns: the union over all branches or, unless `is_fixed`, that
  /// of the latest call.
  Array indptr(const Context& context = {}) const;
  Array indices(const Context& context = {}) const;
  bool is_fixed() const;
  /// Whether any result depends on that argument. For one that it does not read, a call may give anything.
  bool reads(std::size_t argument) const;
  /// None if it is fused. Otherwise it works operation by operation, for this reason.
  const std::optional<std::string>& why_not_fused() const;

  // For the library's own use.
  class Parts;
  explicit Plan(std::shared_ptr<Parts> parts) : parts_(std::move(parts)) {}

 private:
  std::shared_ptr<Parts> parts_;
};

/// Calls `f` once, with arrays that record what is done to them, and keeps copies of its constants. They have no
/// values: asking for those, as a branch or an index on them must, throws `NotRecordable`. `where` and `maximum`
/// choose.
Plan compile(const Scheme& f, const std::vector<ArrayView>& u0, const std::vector<Argument>& args = {},
             const Context& context = {});
/// For one array of unknowns, and no arguments.
Plan compile(const Function& f, const ArrayView& u0, const Context& context = {});

}  // namespace hr::ad
