// Some elements of an array, its *rows*, and the places that each of them reads in the arrays that it is made from.
#pragma once

#include <map>

#include "ad/tape.h"

namespace hr::ad {

/// Why a recording cannot run as fused kernels, as the end of a sentence.
struct NotFusable {
  std::string why;
};

/// Each row's flat place in some array, by number. Equal places have one number. The rows' own are number 0.
using Places = int;

class Region {
 public:
  /// For no row.
  static constexpr Places kNowhere = -1;

  Region() = default;
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  virtual ~Region() = default;

  /// A ramp, or a list on the host that is -1 for rows that read nothing.
  const Tensor& operator[](Places places) const { return places_[places]; }
  const Shape& extents() const { return places_[0].shape; }

  /// From places in a view, whose shape and strides these are, to those in what it views.
  virtual Places viewed(Places at, const Tensor& view) = 0;
  /// From places in an overlay to those in each of its parts, where that is on top.
  virtual std::vector<Places> overlaid(Places at, const Step& step, const std::vector<Shape>& parts) = 0;
  virtual Places gathered(Places at, const Step& step) = 0;
  /// Of places that no row has both of.
  virtual Places joined(Places a, Places b) = 0;
  /// For how many rows.
  virtual Index count(Places places) const = 0;

 protected:
  /// `key` stands for the contents.
  Places numbered(const Tensor& places, const Extents& key);

  std::vector<Tensor> places_;

 private:
  std::map<Extents, Places> numbers_;
};

/// A box whose rows all read alike, so that places are ramps and no row asks where it is. To stay so it shrinks around
/// its centre, or gives up.
class Box final : public Region {
 public:
  /// `rows` is a ramp.
  explicit Box(const Tensor& rows);

  bool has_given_up() const { return has_given_up_; }
  /// What it has shed, as ramps.
  const std::vector<Tensor>& shed() const { return shed_; }

  Places viewed(Places at, const Tensor& view) override;
  std::vector<Places> overlaid(Places at, const Step& step, const std::vector<Shape>& parts) override;
  Places gathered(Places /*at*/, const Step& /*step*/) override { return give_up(); }
  Places joined(Places /*a*/, Places /*b*/) override { return give_up(); }
  Index count(Places /*places*/) const override { return size_of(extents()); }

 private:
  Places give_up();
  Places numbered(Tensor ramp);
  /// One ramp for each axis of the shape; none if the places do not run evenly through it.
  std::optional<std::vector<Tensor>> coordinates(Places at, const Shape& shape) const;
  /// Shrinks until that coordinate is from `least` to `most` throughout.
  bool confine(Places at, const Shape& shape, int axis, Index least, Index most);

  bool has_given_up_ = false;
  std::vector<Tensor> shed_;
};

/// Any rows, with tables of their places.
class List final : public Region {
 public:
  /// `rows` is on the host. Its tables count against `room`, beyond which it throws `NotFusable`.
  List(const Tensor& rows, Index& room);

  Places viewed(Places at, const Tensor& view) override;
  std::vector<Places> overlaid(Places at, const Step& step, const std::vector<Shape>& parts) override;
  Places gathered(Places at, const Step& step) override;
  Places joined(Places a, Places b) override;
  Index count(Places places) const override { return counts_[places]; }

 private:
  /// `find(row)` for each row.
  template <class Find>
  Places tabled(const Find& find);
  /// `find(flat place)` for each row that has one.
  template <class Find>
  Places mapped(Places at, const Find& find);
  Places numbered(const Tensor& table);

  Index& room_;
  std::vector<Index> counts_;
  std::map<const Step*, Tensor> on_host_;
};

/// The least and the greatest element of a ramp.
std::pair<Index, Index> bounds_of(const Tensor& ramp);

}  // namespace hr::ad
