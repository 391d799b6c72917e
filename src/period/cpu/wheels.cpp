// A frequency in each lane.
#include "period/cpu/loops.h"
#include "runtime/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "period/cpu/wheels.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each target.
#include "period/cpu/numbers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hr::period::cpu::HWY_NAMESPACE {
namespace {

#include "period/bins_math-inl.h"

/// The bins hold pairs, lane after lane, so that a point is one short vector addition in each.
template <class Real>
class Wheel {
 public:
  using R = Real;
  using T = Pack<R>;
  static constexpr int kGroups = 1;
  static constexpr int kLanes = T::kLanes;

  /// Idle lanes repeat the last frequency.
  HWY_INLINE Wheel(const Job& job, int index, Index slot, int lanes, std::byte* memory)
      : job_(job),
        index_(index),
        slot_(slot),
        lanes_(lanes),
        bins_(job.settings.bins),
        memory_(reinterpret_cast<R*>(memory)) {
    double f[kLanes];
    for (int lane = 0; lane < kLanes; ++lane)
      f[lane] = job.frequency_at(curve(), job.first + slot + std::min(lane, lanes - 1));
    for (int part = 0; part < kParts<R>; ++part) f_[part] = Doubles::load(f + part * Doubles::kLanes);
  }

  static HWY_INLINE T all(R value) { return T::broadcast(value); }
  HWY_INLINE Cells<T> cells() const { return {reinterpret_cast<T*>(memory_), 1}; }

  HWY_INLINE T turn(int /*group*/, double tau) const {
    if constexpr (sizeof(R) == 8) {
      return less_nearest(turn_of(f_[0], tau) + Doubles(job_.fdot == 0 ? 0 : period::turn_of(job_.chirp(tau))));
    } else {
      Longs bits[kParts<R>];
      for (int part = 0; part < kParts<R>; ++part) bits[part] = bits_of(fma(f_[part], Doubles(tau), Doubles(kRounder)));
      return to_floats(low_words(bits)) * T(0x1p-32);
    }
  }

  HWY_INLINE void clear(int first, int count) const { std::fill_n(row(first), Index{count} * 2 * kLanes, R(0)); }
  HWY_INLINE Complex<T> get(int /*group*/, int bin) const {
    Complex<T> pair;
    hn::LoadInterleaved2(typename T::Tag(), row(bin), pair.re.lanes, pair.im.lanes);
    return pair;
  }
  HWY_INLINE void set(int /*group*/, int bin, const Complex<T>& pair) const {
    hn::StoreInterleaved2(pair.re.lanes, pair.im.lanes, typename T::Tag(), row(bin));
  }

  /// Bins are found a block of points ahead, so that the additions never wait for them.
  HWY_INLINE void sum(const Sample<R>* samples, int n, int first) const {
    using Two [[gnu::vector_size(2 * sizeof(R)), gnu::may_alias]] = R;
    clear(first, bins_);
    constexpr int kBlock = 16;
    constexpr int kTogether = std::min(kLanes, 8);
    constexpr int kRowShift = std::countr_zero(2 * sizeof(T));
    auto* table = reinterpret_cast<std::byte*>(row(first));
    HWY_ALIGN std::uint64_t offsets[kBlock][kLanes];
    for (int begin = 0; begin < n; begin += kBlock) {
      const int count = std::min(kBlock, n - begin);
      for (int j = 0; j < count; ++j) {
        for (int part = 0; part < kParts<R>; ++part) {
          hn::Store(hn::ShiftLeft<kRowShift>(bin_of(part, samples[begin + j].tau)), LongTag(),
                    offsets[j] + part * Doubles::kLanes);
        }
      }
      for (int j = 0; j < count; ++j) {
        const Two pair{samples[begin + j].w, samples[begin + j].s};
        HR_UNROLL_EVERYWHERE
        for (int low = 0; low < kLanes; low += kTogether) {
          Two* places[kTogether];
          Two sums[kTogether];
          HR_UNROLL_EVERYWHERE
          for (int i = 0; i < kTogether; ++i) {
            places[i] = reinterpret_cast<Two*>(table + offsets[j][low + i]);
            sums[i] = places[i][low + i] + pair;
          }
          HR_UNROLL_EVERYWHERE
          for (int i = 0; i < kTogether; ++i) places[i][low + i] = sums[i];
        }
      }
    }
  }

  /// Ten counters of six bits in each lane, emptied before one can overflow.
  HWY_INLINE void count(const Sample<float>* samples, int n, T (&counts)[1][kCountedBins]) const {
    constexpr int kBits = 6;
    constexpr int kFull = (1 << kBits) - 1;
    for (int begin = 0; begin < n; begin += kFull) {
      Longs counters[kParts<R>];
      for (Longs& counter : counters) counter = hn::Zero(LongTag());
      for (int j = begin; j < std::min(begin + kFull, n); ++j) {
        for (int part = 0; part < kParts<R>; ++part) {
          counters[part] = counters[part] + (hn::Set(LongTag(), 1) << low_product(bin_of(part, samples[j].tau), kBits));
        }
      }
      HR_UNROLL_EVERYWHERE
      for (T& total : counts[0]) {
        total = total + to_floats(hn::And(low_words(counters), hn::Set(WordTag(), kFull)));
        for (Longs& counter : counters) counter = hn::ShiftRight<kBits>(counter);
      }
    }
  }

  /// The line through the bins' middles, whose levels and slopes the first table holds.
  HWY_INLINE T interpolate(int /*group*/, double tau) const {
    using Tag = typename T::Tag;
    using Places = hn::RebindToSigned<Tag>;
    hn::Vec<Places> bin;
    T along;
    if constexpr (sizeof(R) == 8) {
      const T own = turn(0, tau);
      const T x = fma(select(own < T(0.0), own + T(1.0), own), T(bins_), T(-0.5));
      along = x - floor(x);
      bin = hn::BitCast(Places(), to_longs(select(x < T(0.0), T(bins_ - 1.0), floor(x))));
    } else {
      Longs fractions[kParts<R>];
      Longs wholes[kParts<R>];
      for (int part = 0; part < kParts<R>; ++part) {
        const Longs x = low_product(bits_of(fma(f_[part], Doubles(tau), Doubles(kRounder - 0.5 / bins_))), bins_);
        wholes[part] = hn::ShiftRight<32>(x);
        fractions[part] = x;
      }
      along = to_floats(hn::And(hn::ShiftRight<8>(low_words(fractions)), hn::Set(WordTag(), 0xffffff))) * T(0x1p-24);
      bin = low_words(wholes);
    }
    const auto place = hn::ShiftLeft<1>(hn::ShiftLeft<std::countr_zero(unsigned{kLanes})>(bin) + hn::Iota(Places(), 0));
    return fma(along, T(hn::GatherIndex(Tag(), memory_ + 1, place)), T(hn::GatherIndex(Tag(), memory_, place)));
  }

  HWY_INLINE void store(int /*group*/, T values) const {
    R lanes[kLanes];
    values.store(lanes);
    for (int lane = 0; lane < lanes_; ++lane) job_.store(index_, slot_ + lane, lanes[lane]);
  }

  HWY_INLINE void store_sums(const Cells<T>& sums) const {
    R lanes[kLanes];
    if (job_.settings.method == Method::nufft) {
      store(0, sums.z(1).re - sums.y(1).im);
      (sums.z(1).im + sums.y(1).re).store(lanes);
      for (int lane = 0; lane < lanes_; ++lane) job_.extra(0, index_, slot_ + lane) = lanes[lane];
      return;
    }
    power_of<R>(job_.settings, sums).store(lanes);
    for (int lane = 0; lane < lanes_; ++lane)
      job_.store(index_, slot_ + lane, normalized(job_.settings, curve(), lanes[lane]));
  }

 private:
  HWY_INLINE const Curve& curve() const { return job_.data.curves[index_]; }
  HWY_INLINE R* row(int bin) const { return memory_ + Index{bin} * 2 * kLanes; }

  HWY_INLINE Doubles phase(double tau) const {
    const Doubles cycles = f_[0] * Doubles(tau) + Doubles(job_.chirp(tau));
    return cycles - floor(cycles);
  }

  HWY_INLINE Longs bin_of(int part, double tau) const {
    if constexpr (sizeof(R) == 8) {
      return to_longs(min(floor(phase(tau) * Doubles(bins_)), Doubles(bins_ - 1.0)));
    } else {
      return hn::ShiftRight<32>(low_product(bits_of(fma(f_[part], Doubles(tau), Doubles(kBinRounder))), bins_));
    }
  }

  const Job& job_;
  int index_;
  Index slot_;
  int lanes_, bins_;
  R* memory_;
  Doubles f_[kParts<R>];
};

template <class R>
void turn_all(const Job& job, int index, Index begin, Index end, std::byte* memory) {
  const Curve& curve = job.data.curves[index];
  const Settings& settings = job.settings;
  for (Index slot = begin; slot < end; slot += Wheel<R>::kLanes) {
    const Wheel<R> wheel(job, index, slot, static_cast<int>(std::min<Index>(end - slot, Wheel<R>::kLanes)), memory);
    if (settings.is_harmonic()) {
      sum_directly(wheel, job, curve);
    } else if (settings.is_binless()) {
      smooth_by_series(wheel, job, curve);
    } else if (settings.method == Method::pdm) {
      binned_dispersion(wheel, job, curve);
    } else if (!is_counted(settings, job.route)) {
      entropy_by_table(wheel, job, index);
    } else if constexpr (sizeof(R) == 4) {
      entropy_by_counts(wheel, job, index);
    }
  }
}

void turn_either(const Job& job, int index, Index begin, Index end, std::byte* memory) {
  (job.route.narrow ? turn_all<float> : turn_all<double>)(job, index, begin, end, memory);
}

}  // namespace
}  // namespace hr::period::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hr::period::cpu {

HWY_EXPORT(turn_either);

void turn_wheels(const Job& job, int index, Index begin, Index end, std::byte* memory) {
  HWY_DYNAMIC_DISPATCH(turn_either)(job, index, begin, end, memory);
}

}  // namespace hr::period::cpu
#endif
