// Population balances without space: batches of moment equations, closed by inversion and integrated in float64.
// With one coordinate the dynamics give dx/dt. With two, x and xdot, they give the acceleration.
#pragma once

#include <map>
#include <string>
#include <variant>

#include "headrace/moments_flow.h"

namespace hr::moments {

/// A number, or an array with one for each system.
using Parameter = std::variant<double, ArrayView>;

/// A gas bubble of radius x, without dimensions.
struct Bubble {
  /// In the liquid, and 1 at rest. Text is an expression in t.
  std::variant<Parameter, std::string> pressure = 1.0;
  Parameter r0 = 1.0;  ///< The radius at rest.
  Parameter gamma = 1.4;
  Parameter ca = 1.0;
  Parameter inv_re = 0.0;
  Parameter inv_we = 0.0;
};
struct RayleighPlesset : Bubble {};
struct LinearBubble : Bubble {};
struct KellerMiksis : Bubble {
  Parameter sound_speed = std::numeric_limits<double>::quiet_NaN();  ///< Must be set.
};

/// Nothing, a bubble, or an expression in x, xdot, t and the parameters, with + - * / **, exp, log, sqrt, sin, cos,
/// tanh, abs and pi.
using Dynamics = std::variant<std::monostate, std::string, RayleighPlesset, LinearBubble, KellerMiksis>;

struct Balance {
  Method method = Method::qmom;
  Dynamics dynamics;
  std::map<std::string, Parameter> parameters;
  /// For QMOM, x being a volume: the kernel, in x and y, and the rate of breaking into two uniform pieces, in x.
  std::optional<std::string> aggregation;
  std::optional<std::string> breakage;
  InversionOptions inversion;
};

struct EvolveOptions {
  /// `rk23` adapts each system's step. The others need `dt`.
  Scheme scheme = Scheme::rk23;
  std::optional<double> dt;
  /// Whether each stage starts from `realize` of its moments. Its jumps defeat the error estimate.
  bool project = false;
  double rtol = 1e-6;
  /// Times the mass. Default: 1e-12, in units of each direction's initial root mean square where that is below 0.01.
  std::optional<double> atol;
  double first_step = 1e-5;
  Index max_steps = 1'000'000;
  double t_start = 0;
};

/// All but the first two have one element for each system.
struct Evolution {
  Array moments;  ///< (times, M, systems...). NaN from where a system stopped.
  Array final;    ///< (M, systems...), at `t_end`.
  Array status;   ///< uint8: a `Stop`.
  Array t_end;
  Array next_step;    ///< As `first_step`, it continues the run.
  Array steps;        ///< int64: those accepted.
  Array evaluations;  ///< int64: of the right-hand side.
};

/// dm/dt at time `t`, in the type of `m`. One that is not finite is a `NumericalError`, unless errors are flagged.
Array evolve_rhs(const Balance& balance, const ArrayView& m, double t = 0, const Context& context = {});

/// A system that stops is a `NumericalError` once the others have ended, unless `balance.inversion.errors` is `flag`.
Evolution evolve(const Balance& balance, const ArrayView& m, std::span<const double> times,
                 const EvolveOptions& options = {}, const Context& context = {});

}  // namespace hr::moments
