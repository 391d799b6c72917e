#include "operators/predict.h"

#include "runtime/pipeline.h"
#include "runtime/plan.h"

namespace hr::operators {
namespace {

/// May call `counted` once the queries' neighbors are counted, before its longest work.
using Answer = std::function<void(const Located& queries, const Target& results, const std::function<void()>& counted)>;

/// `answer` for each chunk, which may take `bytes_for(its count)`. `like` has no elements yet.
QueryInfo over_queries(Bench& bench, const Model& model, const Table& x, const ArrayView& like, const Target& out,
                       const std::function<Index(Index)>& bytes_for, const Answer& answer) {
  Pipeline pipeline(bench.call, bench.device);
  const Index travels = pipeline.bytes_per_row({x.rows, like});
  const auto needs = [&](Index count) {
    return count * travels + locate_bytes(model.inputs, count) + bytes_for(count) + bench.dense->workspace_bytes();
  };
  const Index most = std::min<Index>(x.count(), bench.device.device().is_gpu() ? 1024 : 512);
  Index chunk_rows = most;
  if (needs(most) > bench.device.available()) {
    bench.call.require_memory(needs(1));
    chunk_rows = largest_that_fits(1, most, [&](Index count) { return needs(count) <= bench.device.available(); });
  }
  QueryInfo info;
  const bool is_direct = travels == 0 && chunk_rows == x.count();
  const auto body = [&](Index first, const ArrayView& rows, const Target& results) {
    Located queries = locate(bench, model.inputs, model.summary.kernel, rows);
    // The host can then look at the queries, and return, while the GPU multiplies.
    answer(queries, results, [&] {
      queries.is_marked = is_direct;
      if (queries.is_marked) bench.mark();
    });
    inspect(bench, model.inputs, queries, x, first, info);
  };
  if (is_direct) {
    body(0, x.rows, out);
  } else {
    pipeline.run(x.count(), chunk_rows, {x.rows}, {out()}, [&](const Chunk& chunk) {
      body(chunk.first, chunk.inputs[0], [&] { return chunk.outputs[0]; });
      bench.call.report(bench.call.name(), chunk.first + chunk.rows, x.count());
    });
  }
  return info;
}

/// With room for a copy of the weights, or for one in the factor's order.
Index weights_bytes(const Model& model, Index count) {
  return Cross::bytes(model.inputs.count(), count) + 16 * model.terms() * count + 12 * model.inputs.count() +
         (Index{1} << 16);
}

}  // namespace

double predict_operations(const Summary& summary, Index queries) {
  const double neighbors = summary.density() * static_cast<double>(summary.n_runs);
  return 2 * static_cast<double>(queries) * (neighbors + 16) * static_cast<double>(summary.output_rank);
}

QueryInfo predict(Bench& bench, const Model& model, const Table& x, Device device, const Target& out) {
  if (x.count() == 0) return {};
  const Inputs& inputs = model.inputs;
  const Profile profile = profile_of(inputs, model.summary);
  const std::shared_ptr<const System> system = model.keeps_factor() ? model.system(bench) : nullptr;
  const Extent extent{inputs.count(), model.terms(), model.sites.rest().cols(), model.outputs.cols()};
  const auto bytes_for = [&](Index count) {
    return (system ? weights_bytes(model, count) : bench.engine->combine_bytes(extent, count)) +
           (model.output_basis ? 8 * count * extent.cols : 0);
  };
  const ArrayView like(nullptr, DType::float64, {x.count(), size_of(model.summary.output_shape)}, device);
  const auto answer = [&](const Located& queries, const Target& results, const std::function<void()>& counted) {
    const Array compressed = model.output_basis ? bench.matrix(queries.count, extent.cols) : Array();
    const Target found = [&] { return compressed ? ArrayView(compressed) : results(); };
    if (system) {
      const Cross cross(bench, model.sites, queries, profile);
      find_weights(bench, inputs, *system, queries, cross);
      bench.dense->multiply(1, cross.panel.transposed(), model.outputs, 0, found());
    } else {
      bench.engine->combine({model.sites.sites(), queries.sites(), profile, queries.trend(inputs, extent.terms),
                             model.sites.rest(), queries.rest(), model.outputs, found, counted});
    }
    if (model.output_basis) bench.dense->multiply(1, compressed, model.output_basis, 0, results());
  };
  return over_queries(bench, model, x, like, out, bytes_for, answer);
}

QueryInfo find_weights(Bench& bench, const Model& model, const Table& x, const ArrayView& out) {
  if (x.count() == 0) return {};
  const Inputs& inputs = model.inputs;
  const std::shared_ptr<const System> system = model.system(bench);
  std::vector<double> shares = inputs.amplitudes();
  for (double& share : shares) share = 1 / share;
  const Array rows = bench.upload(inputs.order);
  const Array scales = shares.empty() ? Array() : bench.upload(shares);
  const auto bytes_for = [&](Index count) { return weights_bytes(model, count); };
  return over_queries(
      bench, model, x, out, [&] { return out; }, bytes_for,
      [&](const Located& queries, const Target& results, const std::function<void()>& /*counted*/) {
        const Cross cross(bench, model.sites, queries, profile_of(inputs, model.summary));
        find_weights(bench, inputs, *system, queries, cross);
        const Array as_given = bench.matrix(inputs.count(), queries.count);
        bench.engine->each(as_given.rows(), as_given.cols(),
                           task::Scatter{cross.panel, rows.as<int>(), grid_or(scales, 1), as_given});
        bench.device.copy(as_given.transposed(), results());
      });
}

}  // namespace hr::operators
