// The vector loops of the CPU engine. They work on a panel: 48 rows of K, laid out as [strip][row][lane], where a
// strip is `width` neighbouring centers. K is evaluated once, and the panel waits in cache between K v and K' u.
#pragma once

#include "kernel/profile.h"

namespace hr::kernel::cpu {

/// Rows of a register tile: with 2 (AVX2) or 4 (AVX-512) vectors a row, its sums leave just room for the operands.
inline constexpr int kTileRows = 6;
/// Few enough that a float32 sum over them stays accurate; enough to repay reading the centers.
inline constexpr int kPanelRows = 48;

/// Vectors across a strip.
constexpr int strip_vectors(bool has_32_registers) { return has_32_registers ? 4 : 2; }

/// One side's points. Near: z and, as a last feature, -|z|^2 / 2. Far: the original values, in the exact type.
/// Centers are [strip][feature][lane]; rows are [tile][feature][row].
template <class T>
struct Operands {
  const T* near = nullptr;
  const void* far = nullptr;
};

template <class T>
struct Strips {
  Profile profile;
  Index features = 0;
  Index near = 0;  ///< The far strips follow.
  Index count = 0;
  Operands<T> operands;
  bool exact_is_double = false;
  Grid scale;
};

template <class T>
struct PanelLoops {
  int lanes;
  int width;
  /// Fills the panel's strips from `first` up to `last`.
  void (*evaluate)(const Strips<T>& centers, Operands<T> rows, Index first, Index last, T* panel);
  /// Turns one strip's scores into values.
  void (*to_values)(const Profile& profile, T* strip);
  /// sums[row][target] += K v over `strips` strips, with v as [strip][target][lane]. Adds in T within a call.
  void (*add_row_sums)(const T* panel, Index strips, const T* v, Index targets, double* sums);
  /// totals[strip][target][lane] += K' u, with u as [row][target]. Meanwhile fetches the panel `next`, if not null.
  void (*add_column_sums)(const T* panel, Index strips, const T* u, Index targets, double* totals, const T* next);
  /// out[row] += factors[row] panel[row].
  void (*add_scaled)(const T* panel, Index strips, const T* factors, T* out);
};

/// For the instruction set in use.
template <class T>
PanelLoops<T> panel_loops();

}  // namespace hr::kernel::cpu
