// A plan runs fused if it can. Otherwise it replays its recording, and puts the entries into its pattern.
#include "ad/border.h"
#include "ad/derivatives.h"
#include "ad/plan/fused.h"
#include "ad/plan/recording.h"
#include "runtime/cpu/threads.h"
#include "runtime/fork_safe_mutex.h"

namespace hr::ad {
namespace {

/// For tables: enough for every row of a wide stencil, up to 2 GiB.
Index room_for(Index rows) { return 128 * std::clamp(rows, Index{1} << 17, Index{1} << 21); }

std::string input_name(std::size_t k, std::size_t unknown_count) {
  if (k >= unknown_count) return fmt::format("args[{}]", k - unknown_count);
  return unknown_count == 1 ? "u" : fmt::format("u[{}]", k);
}

std::vector<Argument> listed(const std::vector<ArrayView>& u, const std::vector<Argument>& args) {
  std::vector<Argument> all(u.begin(), u.end());
  all.insert(all.end(), args.begin(), args.end());
  return all;
}

DType type_of(std::string_view name, std::string_view argument, const ArrayView& array) {
  const DType dtype = float_type(name, argument, array);
  return array.dtype == DType::uint8 ? DType::float64 : dtype;
}

/// The coefficients of `rows`, each at its place in a pattern that has all their entries.
Tensor embedded(const Entries& rows, const Tensor& starts, const Tensor& indices) {
  const Tensor owners = rows.owners().dense();
  const Tensor columns = rows.index.dense();
  const Tensor places = Tensor::empty(columns);
  run(places.place, {places.size(), 1, 8},
      task::Locate{owners.as<Index>(), columns.as<Index>(), starts.as<Index>(), indices.as<Index>(),
                   places.as<Index>()});
  if (least_of(places) < 0) throw std::logic_error("ad.Plan: an entry lies outside the pattern.");
  Tensor data = Tensor::full(rows.coef.with(indices.shape), 0).dense();
  scatter(rows.coef, places, data);
  return data;
}

}  // namespace

class Plan::Parts {
 public:
  Parts(const Scheme& scheme, const std::vector<ArrayView>& u0, const std::vector<Argument>& args,
        const Context& context)
      : unknown_count_(u0.size()), input_count_(u0.size() + args.size()) {
    const Place place = choose_place("compile", u0[0], context);
    std::vector<Tensor> inputs;
    for (const Argument& given : listed(u0, args)) {
      const auto* array = std::get_if<ArrayView>(&given);
      names_.push_back(input_name(inputs.size(), unknown_count_));
      inputs.push_back(array == nullptr ? scalar({place}, 0) : Tensor::borrow(place, *array));
      if (array != nullptr) inputs.back().dtype = type_of("compile", names_.back(), *array);
    }
    recording_ = record("compile", scheme, inputs, unknown_count_, 1);
    is_needed_ = recording_.needed_for(recording_.results);
    try {
      starts_ = fused_.emplace(recording_, room_for(recording_.rows())).starts();
      entries_ = fused_->entries();
      return;
    } catch (const NotFusable& refusal) {
      why_not_fused = refusal.why;
    }
    const std::optional<Entries> pattern = widest_pattern(recording_);
    is_fixed = pattern.has_value();
    keep(pattern ? *pattern
                 : jacobian_of(joined_flat(replay(recording_, received(u0, args, place), recording_.results, true))));
  }

  Result operator()(const std::vector<ArrayView>& u, const std::vector<Argument>& args, const Context& context) {
    if (u.size() != unknown_count_ || u.size() + args.size() != input_count_) {
      fail("Plan", "it was given {} arrays of unknowns and {} arguments, but was made for {} and {}.", u.size(),
           args.size(), unknown_count_, input_count_ - unknown_count_);
    }
    const Place place{recording_.place.device, u[0].device, context.threads.value_or(recording_.place.threads)};
    if (place.threads < 1 || place.threads > kMaxThreads) {
      fail("Plan", "threads is {}; it must be from 1 to {}.", place.threads, kMaxThreads);
    }
    const auto wait_for_caller = [&] {
      if (place.home.is_gpu() && context.stream != nullptr) engine_at({place.home}).wait({place.home}, context.stream);
    };
    wait_for_caller();
    const std::vector<Tensor> inputs = received(u, args, place);
    if (!fused_) return delivered(replayed(inputs), place, context);

    // The passes write into the caller's arrays, if those lie where they run.
    const bool is_at_home = place.home == place.device;
    std::vector<Array> arrays;
    const auto made = [&](const Shape& shape) {
      const DType dtype = recording_.dtype();
      if (!is_at_home) return Tensor::empty({place, dtype, shape});
      arrays.push_back(context.allocate ? context.allocate(shape, dtype, place.home)
                                        : Array::empty(shape, dtype, place.home));
      return Tensor::borrow(place, arrays.back());
    };
    std::vector<Tensor> outputs;
    outputs.reserve(recording_.results.size() + 1);
    for (const int result : recording_.results) outputs.push_back(made(recording_[result].frame.shape));
    const Tensor data = made({entries_});
    wait_for_caller();  // Whose allocator may hand out memory that work on its stream has yet to finish with.
    const bool is_finite = (*fused_)(inputs, outputs, &data);
    outputs.push_back(data);
    if (!is_finite) {
      for (std::size_t k = 0; const Tensor& careful : replayed(inputs)) write(outputs[k++], careful);
      engine_at(place).wait(place, place.stream);
    }
    return is_at_home ? Result{{arrays.begin(), arrays.end() - 1}, arrays.back()} : delivered(outputs, place, context);
  }

  Shape shape() const { return {recording_.rows(), recording_.tape->n_vars()}; }

  bool reads(std::size_t argument) const {
    return argument < input_count_ - unknown_count_ && is_needed_[unknown_count_ + argument];
  }

  Array pattern(bool wants_indices, const Context& context) {
    const std::scoped_lock lock(mutex_);
    const Tensor list = !wants_indices ? starts_ : indices_ ? *indices_ : fused_->indices();
    return deliver(list.at(recording_.place), index_type(std::max({shape()[0] + 1, shape()[1], entries_ + 1})),
                   context);
  }

  bool is_fixed = true;
  std::optional<std::string> why_not_fused;

 private:
  void keep(const Entries& pattern) {
    starts_ = pattern.starts.dense();
    indices_ = pattern.index.dense();
    entries_ = pattern.size();
  }

  /// Checked, dense and on the plan's device. They may be the caller's own memory.
  std::vector<Tensor> received(const std::vector<ArrayView>& u, const std::vector<Argument>& args,
                               const Place& place) const {
    std::vector<Tensor> inputs;
    inputs.reserve(input_count_);
    for (const Argument& given : listed(u, args)) {
      const auto k = static_cast<int>(inputs.size());
      const Frame& frame = recording_[k].frame;
      const auto* array = std::get_if<ArrayView>(&given);
      if (inputs.size() >= unknown_count_ && !is_needed_[k]) {
        inputs.emplace_back();
        continue;
      }
      const std::string& name = names_[k];
      if ((array == nullptr) != (recording_[k].kind == Step::Kind::number)) {
        fail("Plan", "{} must be {}, as it was when the plan was made.", name,
             array == nullptr ? "an array" : "a number");
      }
      if (array == nullptr) {
        inputs.push_back(scalar({place}, std::get<double>(given)));
        continue;
      }
      if (const DType dtype = type_of("Plan", name, *array); array->shape != frame.shape || dtype != frame.dtype) {
        fail("Plan", "{} is {} of shape {}, but the plan is for {} of shape {}; compile another.", name, name_of(dtype),
             array->shape.text(), name_of(frame.dtype), frame.shape.text());
      }
      const bool is_ready = array->device == place.device && array->dtype == frame.dtype && array->is_contiguous();
      inputs.push_back(is_ready ? Tensor::borrow(place, *array) : receive("Plan", *array, place, frame.dtype).dense());
    }
    return inputs;
  }

  /// The values, and then the data.
  std::vector<Tensor> replayed(const std::vector<Tensor>& inputs) {
    const States results = replay(recording_, inputs, recording_.results, true);
    const Entries jacobian = jacobian_of(joined_flat(results));
    std::vector<Tensor> outputs;
    outputs.reserve(results.size() + 1);
    for (const State& result : results) outputs.push_back(result.value);
    const std::scoped_lock lock(mutex_);
    if (!is_fixed) keep(jacobian);
    if (!indices_) indices_ = fused_->indices();
    outputs.push_back(is_fixed ? embedded(jacobian, starts_, *indices_) : jacobian.coef);
    return outputs;
  }

  static Result delivered(const std::vector<Tensor>& outputs, const Place& place, const Context& context) {
    Result result;
    for (const Tensor& output : outputs) result.values.push_back(deliver(output.at(place), context));
    result.data = result.values.back();
    result.values.pop_back();
    return result;
  }

  std::size_t unknown_count_;
  std::size_t input_count_;
  std::vector<std::string> names_;
  Recording recording_;
  std::vector<bool> is_needed_;
  std::optional<FusedSystem> fused_;

  ForkSafeMutex mutex_;
  Tensor starts_;
  std::optional<Tensor> indices_;  // A fused plan keeps them only once it has needed them itself.
  Index entries_ = 0;
};

Plan::Result Plan::operator()(const std::vector<ArrayView>& u, const std::vector<Argument>& args,
                              const Context& context) const {
  return (*parts_)(u, args, context);
}

Shape Plan::shape() const { return parts_->shape(); }
Array Plan::indptr(const Context& context) const { return parts_->pattern(false, context); }
Array Plan::indices(const Context& context) const { return parts_->pattern(true, context); }
bool Plan::reads(std::size_t argument) const { return parts_->reads(argument); }
bool Plan::is_fixed() const { return parts_->is_fixed; }
const std::optional<std::string>& Plan::why_not_fused() const { return parts_->why_not_fused; }

Plan compile(const Scheme& f, const std::vector<ArrayView>& u0, const std::vector<Argument>& args,
             const Context& context) {
  if (!f) fail("compile", "the function is empty.");
  if (u0.empty()) fail("compile", "u0 has no arrays.");
  return Plan(std::make_shared<Plan::Parts>(f, u0, args, context));
}

Plan compile(const Function& f, const ArrayView& u0, const Context& context) {
  const Scheme scheme = [&](const std::vector<Dual>& u, const std::vector<Dual>& /*args*/) {
    return std::vector{f(u[0])};
  };
  return compile(f ? scheme : Scheme(), {u0}, {}, context);
}

}  // namespace hr::ad
