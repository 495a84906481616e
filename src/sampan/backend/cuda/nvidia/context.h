#pragma once

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include <mutex>

namespace sampan::cuda {

// What the driver keeps for a device, until the process ends.
struct DeviceContext {
  cudaStream_t stream = nullptr;
  int most_shared_bytes = 0;
  cudaMemPool_t pool = nullptr;
  std::mutex blas_mutex;
  cublasHandle_t blas = nullptr;  // made on first use
};

int current_device();
DeviceContext& context_of(int device);

// Throws MemoryError or Error, naming what failed.
void check(cudaError_t status, const char* what);

}  // namespace sampan::cuda
