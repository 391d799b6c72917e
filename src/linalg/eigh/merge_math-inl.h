// Divide and conquer: the eigenpairs of diag(d) + rho z z', which joins two solved halves of a tridiagonal matrix.

/// The search for one root of 1 + sum of w_i / (d_i - x), or for one in each lane. The root is `origin + mu`, with the
/// nearer pole for origin, so that every d_i - x keeps its relative accuracy.
template <class R>
struct Root {
  R origin, mu;

  HR_MATH R distance(R pole) const { return (pole - origin) - mu; }
};

/// The secular function at a point; psi and phi are its slope's shares from the poles up to the root's own, and beyond.
template <class R>
struct Secular {
  R value, size, psi, phi;

  HR_MATH Secular() : value(1.0), size(1.0), psi(0.0), phi(0.0) {}

  template <class Mask>
  HR_MATH void add(R weight, R distance, Mask is_left) {
    const R inverse = rough_reciprocal(distance);
    const R term = weight * inverse;
    value = value + term;
    size = size + abs(term);
    psi = select(is_left, fma(term, inverse, psi), psi);
    phi = select(is_left, phi, fma(term, inverse, phi));
  }
};

/// The root between the poles `left` and `right`; or, where `last`, the one within `reach` past `right`.
/// `evaluate(root)` gives the function, counting the poles up to `left` as psi's.
template <class R, class Mask, class Evaluate>
HR_MATH Root<R> find_root(R left, R right, Mask last, R reach, const Evaluate& evaluate) {
  constexpr int kMostSteps = 128;
  constexpr double kU = Format<R>::kSpacing;
  const R half = R(0.5) * (right - left);
  Root<R> root{select(last, right, left), select(last, reach, half)};
  Secular<R> f = evaluate(root);
  const auto nearer_right = select(last, R(0.0), f.value) < R(0.0);
  root = {select(nearer_right, right, root.origin), select(nearer_right, -half, root.mu)};
  R low = select(nearer_right, -half, R(0.0));
  R high = select(nearer_right, R(0.0), root.mu);
  R open(1.0);
  for (int step = 0; step < kMostSteps; ++step) {
    low = select(f.value < R(0.0), root.mu, low);
    high = select(f.value < R(0.0), high, root.mu);
    open = select(both(R(2 * kU) * f.size < abs(f.value), R(2 * kU) * abs(root.mu) < high - low), open, R(0.0));
    if (!any_lane(R(0.0) < open)) break;

    // The root of a function with the two nearest poles alone, which matches the value and both slopes.
    const R a = root.distance(left);
    const R b = root.distance(right);
    const R c = f.value - a * f.psi - b * f.phi;
    const R e = (a + b) * f.value - a * (b * (f.psi + f.phi));
    const R g = a * (b * f.value);
    const R r = select(last, R(-1.0), R(1.0)) * sqrt(abs(e * e - R(4.0) * g * c));
    const auto alike = R(0.0) < signed_like(e, r);
    const R next = root.mu + select(alike, R(2.0) * g, e - r) / select(alike, e + r, R(2.0) * c);
    const R middle = select(R(0.0) < select(low < R(0.0), -high, low),
                            signed_like(sqrt(abs(low)) * sqrt(abs(high)), low), R(0.5) * (low + high));
    root.mu = select(R(0.0) < open, select(both(low < next, next < high), next, middle), root.mu);
    f = evaluate(root);
  }
  return root;
}
