// Inversion inside a kernel of your own: the drag on a spray, summed over each cell's nine nodes, which never reach
// memory. It needs only the headers:  nvcc -std=c++17 -I<prefix>/include invert_in_kernel.cu
#include <headrace/moments_cell.h>

#include <cstdio>

constexpr int kCells = 1000;
using Cell = hr::moments::Cell<9, float>;

/// The x-component of the quadratic drag in still air.
__host__ __device__ float drag(const float* moments, int cell) {
  float m[Cell::kMoments];
  for (int a = 0; a < Cell::kMoments; ++a) m[a] = moments[a * kCells + cell];
  const Cell q = hr::moments::invert_cell<9>(m);
  float sum = 0;
  for (int n = 0; n < 9; ++n) sum -= q.weights[n] * q.abscissas[0][n] * hypotf(q.abscissas[0][n], q.abscissas[1][n]);
  return sum;
}

__global__ void drags(const float* moments, float* out) {
  const int cell = blockIdx.x * blockDim.x + threadIdx.x;
  if (cell < kCells) out[cell] = drag(moments, cell);
}

int main() {
  // Gaussian velocities of unit variance, with a mean along x that grows from cell to cell.
  static float moments[Cell::kMoments][kCells];
  for (int cell = 0; cell < kCells; ++cell) {
    const float u = 2.0F * cell / kCells;
    const float m[] = {1, u, 0, u * u + 1, 0, 1, u * (u * u + 3), 0, u * u * (u * u + 6) + 3, 3};
    for (int a = 0; a < Cell::kMoments; ++a) moments[a][cell] = m[a];
  }
  const float on_host = drag(moments[0], kCells / 2);
  std::printf("drag at u = 1, on the host: %.4f\n", on_host);
  if (!(fabsf(on_host + 2.0732F) < 1e-3F)) return 1;

  float* memory = nullptr;
  if (cudaMalloc(&memory, sizeof moments + kCells * sizeof(float)) != cudaSuccess) {
    std::puts("There is no GPU to run the kernel.");
    return 0;
  }
  float* out = memory + Cell::kMoments * kCells;
  float on_gpu = 0;
  cudaMemcpy(memory, moments, sizeof moments, cudaMemcpyHostToDevice);
  drags<<<(kCells + 127) / 128, 128>>>(memory, out);
  cudaMemcpy(&on_gpu, out + kCells / 2, sizeof on_gpu, cudaMemcpyDeviceToHost);
  cudaFree(memory);
  std::printf("on the GPU: %.4f\n", on_gpu);
  return fabsf(on_gpu - on_host) < 1e-5F ? 0 : 1;
}
