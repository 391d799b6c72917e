// One point's result for a number or a `Pack` of fields. Included inside the namespace of each target, which has
// `load`.

template <int Dims, int Outputs, class T>
HR_MATH void interpolate(const Application& job, Index point, Index field, T (&sums)[Outputs]) {
  const auto value = [&](Index node, int component) {
    return job.packed + (node * Dims + component) * job.pitch + field;
  };
  if (job.node_at != nullptr && job.node_at[point] >= 0) {
    for (int c = 0; c < Dims; ++c) sums[c] = load<T>(value(job.node_at[point], c));
    return;
  }
  const int* const stencil = job.stencils + Index{job.stencil_of[point]} * job.size;
  const Index length = Index{job.size} * Dims;
  const double* const weights = job.weights + point * Outputs * length;
  for (T& sum : sums) sum = T(0);
  for (int j = 0; j < job.size; ++j) {
    for (int c = 0; c < Dims; ++c) {
      const T sample = load<T>(value(stencil[j], c));
      for (int i = 0; i < Outputs; ++i) sums[i] = fma(T(weights[i * length + j * Dims + c]), sample, sums[i]);
    }
  }
}
