#include "sampan/backend/cuda/driver.h"

#include <nvtx3/nvToolsExt.h>

#include <cstdint>
#include <limits>
#include <vector>

#include "sampan/backend/cuda/nvidia/context.h"
#include "sampan/base/error.h"

namespace sampan::cuda {
namespace {

DeviceContext& own_context() { return context_of(current_device()); }

cudaStream_t own_stream() { return own_context().stream; }

cudaEvent_t event_of(driver::Event* event) { return reinterpret_cast<cudaEvent_t>(event); }

void check_blas(cublasStatus_t status, const char* what) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  const std::string message =
      text("GPU ", current_device(), ": ", what, " failed: ", cublasGetStatusString(status));
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw MemoryError(message);
  throw Error(message);
}

cublasHandle_t blas_of(DeviceContext& context) {
  if (context.blas != nullptr) return context.blas;
  cublasHandle_t handle = nullptr;
  check_blas(cublasCreate(&handle), "cublasCreate");
  check_blas(cublasSetStream(handle, context.stream), "cublasSetStream");
  return context.blas = handle;
}

std::string version_text(int version) { return text(version / 1000, ".", version % 1000 / 10); }

int attribute_of(int device, cudaDeviceAttr attribute) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, attribute, device), "cudaDeviceGetAttribute");
  return value;
}

// Otherwise an old GPU would fail only at its first kernel, with no hint of the remedy.
void require_features(int device) {
  const int capability = (10 * attribute_of(device, cudaDevAttrComputeCapabilityMajor)) +
                         attribute_of(device, cudaDevAttrComputeCapabilityMinor);
  if (capability < SAMPAN_OLDEST_GPU) {
    throw Error(text("GPU ", device, " (", driver::device_name(), ") is an sm_", capability,
                     ", and the CUDA module was built for sm_", SAMPAN_OLDEST_GPU,
                     " and later. Build it with CMake's SAMPAN_CUDA_ARCHITECTURES=", capability));
  }
  if (attribute_of(device, cudaDevAttrMemoryPoolsSupported) == 0) {
    throw Error(text("GPU ", device, " (", driver::device_name(),
                     ") lacks CUDA's stream-ordered memory pools"));
  }
}

}  // namespace

void check(cudaError_t status, const char* what) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or another library would take it for its own
  const std::string message = text("CUDA: ", what, " failed: ", cudaGetErrorString(status));
  if (status == cudaErrorMemoryAllocation) throw MemoryError(message);
  if (status == cudaErrorInitializationError) {
    throw Error(
        text(message, ". A process that was forked after its parent used a GPU cannot use one"));
  }
  throw Error(message);
}

int current_device() {
  int device = 0;
  check(cudaGetDevice(&device), "cudaGetDevice");
  return device;
}

DeviceContext& context_of(int device) {
  static auto& contexts = *new std::vector<DeviceContext>(driver::device_count());
  return contexts.at(device);
}

namespace driver {

int device_count() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return count;
  cudaGetLastError();
  int supported = 0;
  cudaDriverGetVersion(&supported);
  if (supported == 0) throw Error("CUDA finds no GPU: no NVIDIA driver is installed");
  if (status == cudaErrorInsufficientDriver) {
    throw Error(text("CUDA finds no GPU: the driver supports CUDA ", version_text(supported),
                     ", but Sampan was built with ", version_text(CUDART_VERSION)));
  }
  throw Error(text("CUDA finds no GPU: ",
                   cudaGetErrorString(status == cudaSuccess ? cudaErrorNoDevice : status)));
}

void set_device(int id) { check(cudaSetDevice(id), "cudaSetDevice"); }

Limits start_device() {
  const int id = current_device();
  require_features(id);
  DeviceContext& context = context_of(id);
  check(cudaStreamCreateWithFlags(&context.stream, cudaStreamNonBlocking), "cudaStreamCreate");
  // A pool of our own, because other libraries in the process share the default one's settings.
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = id;
  check(cudaMemPoolCreate(&context.pool, &properties), "cudaMemPoolCreate");
  // By default, a pool gives its free memory back at every wait.
  std::uint64_t kept = std::numeric_limits<std::uint64_t>::max();
  check(cudaMemPoolSetAttribute(context.pool, cudaMemPoolAttrReleaseThreshold, &kept),
        "cudaMemPoolSetAttribute");
  context.most_shared_bytes = attribute_of(id, cudaDevAttrMaxSharedMemoryPerBlockOptin);
  return {attribute_of(id, cudaDevAttrMultiProcessorCount), context.most_shared_bytes};
}

std::string device_name() {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, current_device()), "cudaGetDeviceProperties");
  return properties.name;
}

void* allocate(std::size_t bytes) {
  cudaMemPool_t pool = own_context().pool;
  for (const bool last_try : {false, true}) {
    void* block = nullptr;
    const cudaError_t status = cudaMallocFromPoolAsync(&block, bytes, pool, own_stream());
    if (status != cudaErrorMemoryAllocation) {
      check(status, "cudaMallocFromPoolAsync");
      return block;
    }
    cudaGetLastError();
    if (last_try) break;
    // Blocks that queued work still holds may make room.
    synchronize();
    check(cudaMemPoolTrimTo(pool, 0), "cudaMemPoolTrimTo");
  }
  return nullptr;
}

void release(void* block) { check(cudaFreeAsync(block, own_stream()), "cudaFreeAsync"); }

void* allocate_pinned(std::size_t bytes) {
  void* block = nullptr;
  check(cudaMallocHost(&block, bytes), text("pinning ", bytes, " bytes").c_str());
  return block;
}

void copy(void* to, const void* from, std::size_t bytes, Direction direction) {
  cudaMemcpyKind kind = cudaMemcpyDeviceToDevice;
  if (direction == Direction::kToDevice) kind = cudaMemcpyHostToDevice;
  if (direction == Direction::kToHost) kind = cudaMemcpyDeviceToHost;
  check(cudaMemcpyAsync(to, from, bytes, kind, own_stream()), "cudaMemcpyAsync");
}

void copy_from_device(int source, void* to, const void* from, std::size_t bytes) {
  check(cudaMemcpyPeerAsync(to, current_device(), from, source, bytes, own_stream()),
        "cudaMemcpyPeerAsync");
}

void zero(void* device, std::size_t bytes) {
  check(cudaMemsetAsync(device, 0, bytes, own_stream()), "cudaMemsetAsync");
}

void synchronize() { check(cudaStreamSynchronize(own_stream()), "queued work"); }

Event* make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreate");
  return reinterpret_cast<Event*>(event);
}

void record(Event* event) {
  check(cudaEventRecord(event_of(event), own_stream()), "cudaEventRecord");
}

void wait_on_host(Event* event) { check(cudaEventSynchronize(event_of(event)), "queued work"); }

void wait_on_stream(Event* event) {
  check(cudaStreamWaitEvent(own_stream(), event_of(event), cudaEventWaitDefault),
        "cudaStreamWaitEvent");
}

void launch(const void* kernel, const Grid& grid, void** arguments) {
  constexpr Index kSharedWithoutAsking = 48 << 10;
  const DeviceContext& context = own_context();
  if (grid.shared_bytes > kSharedWithoutAsking) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               context.most_shared_bytes),
          "cudaFuncSetAttribute");
  }
  const dim3 blocks(static_cast<unsigned>(grid.blocks));
  const dim3 threads(grid.threads);
  const auto shared = static_cast<std::size_t>(grid.shared_bytes);
  check(
      grid.cooperative
          ? cudaLaunchCooperativeKernel(kernel, blocks, threads, arguments, shared, context.stream)
          : cudaLaunchKernel(kernel, blocks, threads, arguments, shared, context.stream),
      "the launch of a kernel");
}

void gemm(const Gemm& call) {
  constexpr bool kFloats = sizeof(Real) == sizeof(float);
  constexpr cudaDataType kType = kFloats ? CUDA_R_32F : CUDA_R_64F;
  const cudaDataType factors = call.precision == GpuPrecision::kBfloat16 ? CUDA_R_16BF : kType;
  cublasComputeType_t sums = kFloats ? CUBLAS_COMPUTE_32F : CUBLAS_COMPUTE_64F;
  if (call.precision == GpuPrecision::kTf32) sums = CUBLAS_COMPUTE_32F_FAST_TF32;
  const auto operation = [](bool transposed) { return transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
  const Real one = 1;
  DeviceContext& context = own_context();
  const std::lock_guard lock(context.blas_mutex);
  check_blas(cublasGemmEx_64(blas_of(context), operation(call.transpose_a),
                             operation(call.transpose_b), call.m, call.n, call.k, &one,
                             call.a.data(), factors, call.lda, call.b.data(), factors, call.ldb,
                             &call.beta, call.c.data(), kType, call.ldc, sums, CUBLAS_GEMM_DEFAULT),
             "cuBLAS's matrix product");
}

void push_range(const char* name) { nvtxRangePushA(name); }
void pop_range() { nvtxRangePop(); }

}  // namespace driver
}  // namespace sampan::cuda
