// Lomb-Scargle on an even grid, by a non-uniform transform of each tile of frequencies.
//
// A point falls on the same cells, with the same weights, in every tile; only its phase at the tile's centre differs.
// So each lane takes a tile, and the transform is the scalar one, on vectors. Floor, for each vector of tiles and each
// of the three sums: 14 multiply-adds into memory a point, and 8.5 operations a cell in each pass of four.
#include <vector>

#include "period/cpu/loops.h"
#include "runtime/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "period/cpu/tiles.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each target.
#include "period/cpu/numbers-inl.h"

#ifndef HEADRACE_PERIOD_TILES_ONCE
#define HEADRACE_PERIOD_TILES_ONCE
namespace hr::period::cpu {
namespace {

constexpr int kFewestCells = 256;
constexpr int kMostCells = 16384;
/// A point near the end spreads past it. The odd length also keeps the grids in different sets of the cache.
constexpr int kOverhang = 17;

int grids_for(const Settings& settings) { return settings.multiples() + settings.ls.terms; }

/// The cosine and sine of each multiple of 2 pi / kMostCells.
template <class R>
const R* roots_of_unity() {
  static const std::vector<R> roots = [] {
    std::vector<R> all;
    for (int i = 0; i < kMostCells; ++i) {
      double sine = 0;
      double cosine = 0;
      sincos_turn(static_cast<double>(i) / kMostCells, sine, cosine);
      all.insert(all.end(), {static_cast<R>(cosine), static_cast<R>(sine)});
    }
    return all;
  }();
  return roots.data();
}

/// Where the transform leaves a frequency: at its index with the digits to base four reversed.
int place_of(unsigned k, int cells) {
  k = __builtin_bswap16(k);
  k = (k & 0x0f0fU) << 4U | (k & 0xf0f0U) >> 4U;
  k = (k & 0x3333U) << 2U | (k & 0xccccU) >> 2U;
  return static_cast<int>(k * cells >> 16U);
}

}  // namespace
}  // namespace hr::period::cpu
#endif

HWY_BEFORE_NAMESPACE();
namespace hr::period::cpu::HWY_NAMESPACE {
namespace {

/// Decimation in frequency, depth first, so that all but the first passes stay in L1.
template <class R>
void transform(Complex<Pack<R>>* x, int n, const R* roots) {  // NOLINT(misc-no-recursion): log4 n deep
  using T = Pack<R>;
  const int quarter = n / 4;
  for (int i = 0, turn = 0; i < quarter; ++i, turn += kMostCells / n) {
    const auto root = [&](int power) { return roots + 2 * power * turn; };
    Complex<T> a = x[i];
    Complex<T> b = x[i + quarter];
    Complex<T> c = x[i + 2 * quarter];
    Complex<T> d = x[i + 3 * quarter];
    butterfly(a, b, c, d);
    x[i] = a;
    x[i + quarter] = b * Complex<T>{T::broadcast(root(1)[0]), T::broadcast(root(1)[1])};
    x[i + 2 * quarter] = c * Complex<T>{T::broadcast(root(2)[0]), T::broadcast(root(2)[1])};
    x[i + 3 * quarter] = d * Complex<T>{T::broadcast(root(3)[0]), T::broadcast(root(3)[1])};
  }
  for (int i = 0; i < n; i += quarter) {
    if (quarter > 4) {
      transform(x + i, quarter, roots);
    } else {
      butterfly(x[i], x[i + 1], x[i + 2], x[i + 3]);
    }
  }
}

template <class R>
class Tiles {
 public:
  using T = Pack<R>;
  static constexpr int kLanes = T::kLanes;

  /// Lane 0 starts at frequency number `first`.
  HWY_INLINE Tiles(const Job& job, int index, int cells, Index first, std::byte* memory)
      : job_(job),
        index_(index),
        curve_(job.data.curves[index]),
        axis_(curve_),
        cells_(cells),
        first_(first),
        grids_(reinterpret_cast<Complex<T>*>(memory)) {
    for (int lane = 0; lane < kLanes; ++lane) {
      const Index middle = first + lane * (cells / 2) + cells / 4;
      centers_[lane] = std::fma(static_cast<double>(middle), axis_.df, axis_.f0);
    }
  }

  void run(Index begin, Index end) const {
    const int terms = job_.settings.ls.terms;
    for (int m = 1; m <= job_.settings.multiples(); ++m) {
      m <= terms ? spread<true>(m) : spread<false>(m);
      transform(z(m), cells_, roots_of_unity<R>());
      if (m <= terms) transform(y(m), cells_, roots_of_unity<R>());
    }
    job_.settings.method == Method::nufft ? store_transform(begin, end) : store_powers(begin, end);
  }

 private:
  static constexpr int kWidth = kSpreadCells<R>;

  HWY_INLINE Complex<T>* grid(int i) const { return grids_ + Index{i} * (cells_ + kOverhang); }
  HWY_INLINE Complex<T>* y(int m) const { return grid(m - 1); }
  HWY_INLINE Complex<T>* z(int m) const { return grid(job_.settings.ls.terms + m - 1); }
  HWY_INLINE R taper(int k) const { return taper_(static_cast<R>(4 * k - cells_) / static_cast<R>(cells_)); }
  HWY_INLINE int place(int k) const { return place_of((k - cells_ / 4) & (cells_ - 1), cells_); }

  /// The kernel's weights are found for a vector of points at a time.
  template <bool WithValues>
  void spread(int m) const {
    const Sample<double>* samples = job_.samples<double>(curve_);
    Complex<T>* const weights = z(m);
    Complex<T>* const values = WithValues ? y(m) : weights;
    std::fill_n(weights, cells_ + kWidth, Complex<T>{});
    if (WithValues) std::fill_n(values, cells_ + kWidth, Complex<T>{});
    for (int begin = 0; begin < curve_.n; begin += kLanes) {
      const int count = std::min(kLanes, curve_.n - begin);
      int starts[kLanes];
      R kernel[kWidth][kLanes] = {};
      for (int j = 0; j < count; ++j) {
        const double at = period::turn_of(axis_.df, samples[begin + j].tau - curve_.tau0) * m * cells_;
        const double start = std::ceil(at - kWidth / 2.0);
        starts[j] = static_cast<int>(start) & (cells_ - 1);
        kernel[0][j] = static_cast<R>(start - at);
      }
      const T offsets = T::load(kernel[0]);
      for (int i = 0; i < kWidth; ++i) spread_weight<R>(offsets + T(i)).store(kernel[i]);
      Complex<T> phases[kLanes];
      for (int j = 0; j < count; ++j) phases[j] = phase(m, samples[begin + j].tau);
      for (int j = 0; j < count; ++j) {
        const Complex<T> weight = phases[j] * T(samples[begin + j].w);
        const Complex<T> value = phases[j] * T(samples[begin + j].s);
        HR_UNROLL_EVERYWHERE
        for (int i = 0; i < kWidth; ++i) {
          const T share = T::broadcast(kernel[i][j]);
          weights[starts[j] + i] = multiply_add(weight, share, weights[starts[j] + i]);
          if (WithValues) values[starts[j] + i] = multiply_add(value, share, values[starts[j] + i]);
        }
      }
    }
    for (int i = 0; i < kWidth; ++i) {
      weights[i] = weights[i] + weights[cells_ + i];
      if (WithValues) values[i] = values[i] + values[cells_ + i];
    }
  }

  HWY_INLINE Complex<T> phase(int m, double tau) const {
    const Doubles chirp(job_.fdot == 0 ? 0 : axis_.sign * period::turn_of(job_.chirp(tau)));
    Doubles turns[kParts<R>];
    for (int part = 0; part < kParts<R>; ++part) {
      turns[part] = (turn_of(Doubles::load(centers_ + part * Doubles::kLanes), tau - curve_.tau0) + chirp) * Doubles(m);
    }
    return circle(narrowed<R>(turns));
  }

  /// Powers are turned in blocks, so that each lane's are stored in a row.
  void store_powers(Index begin, Index end) const {
    constexpr int kBlock = 32;
    const Settings& settings = job_.settings;
    const Cells<T> sums{reinterpret_cast<T*>(grid(grids_for(settings))), 1};
    const auto one_term = OneTerm<R, T>::of(settings);
    for (int low = 0; low < cells_ / 2; low += kBlock) {
      R powers[kBlock][kLanes];
      R tapers[kBlock];
      for (int i = 0; i < kBlock; ++i) tapers[i] = taper(low + i);
      for (int i = 0; i < kBlock; ++i) {
        const T gain = T::broadcast(tapers[i]);
        const int at = place(low + i);
        if (settings.ls.terms == 1) {
          one_term.power(z(1)[at] * gain, z(2)[at] * gain, y(1)[at] * gain).store(powers[i]);
          continue;
        }
        for (int m = 1; m <= settings.multiples(); ++m) sums.set(2 * m - 2, z(m)[at] * gain);
        for (int m = 1; m <= settings.ls.terms; ++m) sums.set(2 * m - 1, y(m)[at] * gain);
        power_of<R>(settings, sums).store(powers[i]);
      }
      const bool is_plain = settings.ls.normalization == Normalization::standard && !settings.is_double;
      for (int lane = 0; lane < kLanes; ++lane) {
        const Index slot = first_ + lane * (cells_ / 2) + low - job_.first;
        if (is_plain && slot >= begin && slot + kBlock <= end) {
          float* out = static_cast<float*>(job_.out) + (index_ - job_.top) * job_.stride + slot;
          for (int i = 0; i < kBlock; ++i) out[i] = static_cast<float>(powers[i][lane]);
          continue;
        }
        for (Index i = std::max<Index>(0, begin - slot); i < std::min<Index>(kBlock, end - slot); ++i) {
          job_.store(index_, slot + i, normalized(settings, curve_, powers[i][lane]));
        }
      }
    }
  }

  void store_transform(Index begin, Index end) const {
    for (int k = 0; k < cells_ / 2; ++k) {
      R parts[4][kLanes];
      const Complex<T> real = z(1)[place(k)] * T::broadcast(taper(k));
      const Complex<T> imaginary = y(1)[place(k)] * T::broadcast(taper(k));
      real.re.store(parts[0]), real.im.store(parts[1]), imaginary.re.store(parts[2]), imaginary.im.store(parts[3]);
      for (int lane = 0; lane < kLanes; ++lane) {
        const Index slot = first_ + lane * (cells_ / 2) + k - job_.first;
        if (slot < begin || slot >= end) continue;
        store_shifted(job_, index_, slot, parts[0][lane], parts[1][lane], parts[2][lane], parts[3][lane]);
      }
    }
  }

  const Job& job_;
  int index_;
  const Curve& curve_;
  Ascending axis_;
  int cells_;
  Index first_;
  Complex<T>* grids_;
  const Taper<R>& taper_ = Taper<R>::get();
  double centers_[kLanes];
};

template <class R>
void transform_all(const Job& job, int index, Index begin, Index end, std::byte* memory) {
  const Curve& curve = job.data.curves[index];
  const int cells = Tiling(job.settings, job.route, curve.n, curve.count).cells;
  const Index together = Index{cells} / 2 * Pack<R>::kLanes;
  for (Index first = (job.first + begin) / together * together; first < job.first + end; first += together) {
    Tiles<R>(job, index, cells, first, memory).run(begin, end);
  }
}

void transform_either(const Job& job, int index, Index begin, Index end, std::byte* memory) {
  (job.route.narrow ? transform_all<float> : transform_all<double>)(job, index, begin, end, memory);
}

}  // namespace
}  // namespace hr::period::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hr::period::cpu {

// Every tile spreads all the points, so a long curve wants large tiles; small ones stay in the cache.
Tiling::Tiling(const Settings& settings, Route route, int points, Index count) : cells(kFewestCells) {
  constexpr int kMostBytes = 8 << 20;
  const int lanes = kVectorBytes / (route.narrow ? 4 : 8);
  while (cells < kMostCells && cells < points && Index{cells} * lanes < count &&
         4 * cells * 2 * kVectorBytes * grids_for(settings) <= kMostBytes) {
    cells *= 4;
  }
  frequencies = Index{cells} / 2 * lanes;
}

Index Tiling::bytes(const Settings& settings) const {
  return kVectorBytes * (2 * Index{cells + kOverhang} * grids_for(settings) + solver_cells(settings));
}

HWY_EXPORT(transform_either);

void transform_tiles(const Job& job, int index, Index begin, Index end, std::byte* memory) {
  HWY_DYNAMIC_DISPATCH(transform_either)(job, index, begin, end, memory);
}

}  // namespace hr::period::cpu
#endif
