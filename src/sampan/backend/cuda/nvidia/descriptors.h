#pragma once

// cuDNN's descriptors, which are made on the host and need no GPU.

#include <cudnn.h>

#include <memory>

#include "sampan/backend/cuda/dnn.h"
#include "sampan/base/error.h"

namespace sampan::cuda::dnn {

constexpr cudnnDataType_t kDataType =
    sizeof(Real) == sizeof(float) ? CUDNN_DATA_FLOAT : CUDNN_DATA_DOUBLE;

// Leaves a call that cuDNN does not support, for the caller's own kernel.
struct Unsupported : std::exception {};

#if CUDNN_MAJOR >= 9
// cuDNN files these under "not supported", but no other shape would fare better.
constexpr bool is_bad_installation(cudnnStatus_t status) {
  return status == CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER ||
         status == CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDART ||
         status == CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH ||
         status == CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING ||
         status == CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE ||
         status == CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH ||
         status == CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED;
}
// A slice of an array may be aligned to one number only, and a long axis may exceed a launch's
// grid.
constexpr bool is_unsupported(cudnnStatus_t status) {
  return (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED &&
          !is_bad_installation(status)) ||
         status == CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER ||
         status == CUDNN_STATUS_INTERNAL_ERROR_BAD_LAUNCH_PARAM;
}
constexpr bool lacks_memory(cudnnStatus_t status) {
  return status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED ||
         status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
}
#else
constexpr bool is_bad_installation(cudnnStatus_t status) {
  return status == CUDNN_STATUS_ARCH_MISMATCH ||
         status == CUDNN_STATUS_RUNTIME_PREREQUISITE_MISSING ||
         status == CUDNN_STATUS_VERSION_MISMATCH;
}
constexpr bool is_unsupported(cudnnStatus_t status) { return status == CUDNN_STATUS_NOT_SUPPORTED; }
constexpr bool lacks_memory(cudnnStatus_t status) { return status == CUDNN_STATUS_ALLOC_FAILED; }
#endif

inline void check_dnn(cudnnStatus_t status, const char* what) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  if (is_unsupported(status)) throw Unsupported();
  if (lacks_memory(status)) throw MemoryError(text("cuDNN: ", what, " ran out of memory"));
  const char* cure = is_bad_installation(status)
                         ? ". Install the whole of a cuDNN that suits this GPU, driver and CUDA"
                         : "";
  throw Error(text("cuDNN: ", what, " failed: ", cudnnGetErrorString(status), cure,
                   ". CUDNN_LOGLEVEL_DBG=2 with CUDNN_LOGDEST_DBG=stderr prints the cause"));
}

template <class Struct>
using Descriptor = std::unique_ptr<Struct, cudnnStatus_t (*)(Struct*)>;

template <class Struct>
Descriptor<Struct> create(cudnnStatus_t (*make)(Struct**), cudnnStatus_t (*destroy)(Struct*)) {
  Struct* made = nullptr;
  check_dnn(make(&made), "creating a descriptor");
  return {made, destroy};
}

inline Descriptor<cudnnTensorStruct> describe(const Tensor& tensor,
                                              cudnnDataType_t type = kDataType) {
  auto result = create(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
  check_dnn(cudnnSetTensorNdDescriptor(result.get(), type, tensor.rank, tensor.sizes.data(),
                                       tensor.strides.data()),
            "cudnnSetTensorNdDescriptor");
  return result;
}

constexpr cudnnDataType_t type_of(GpuPrecision precision) {
  return precision == GpuPrecision::kBfloat16 ? CUDNN_DATA_BFLOAT16 : kDataType;
}

struct ConvolutionDescriptors {
  explicit ConvolutionDescriptors(const Convolution& c)
      : x(describe(c.x, type_of(c.precision))), y(describe(c.y, type_of(c.precision))) {
    const Slide& slide = c.slide;
    // The sizes are K, C, [T,] R, S in either format, where C is that of one group.
    const std::array<int, 5> sizes{c.y.sizes[1], c.x.sizes[1] / c.groups, slide.size[0],
                                   slide.size[1], slide.size[2]};
    check_dnn(cudnnSetFilterNdDescriptor(filters.get(), type_of(c.precision), CUDNN_TENSOR_NHWC,
                                         c.x.rank, sizes.data()),
              "cudnnSetFilterNdDescriptor");
    check_dnn(cudnnSetConvolutionNdDescriptor(sums.get(), c.x.rank - 2, slide.padding.data(),
                                              slide.stride.data(), slide.dilation.data(),
                                              CUDNN_CROSS_CORRELATION, kDataType),
              "cudnnSetConvolutionNdDescriptor");
    check_dnn(cudnnSetConvolutionGroupCount(sums.get(), c.groups), "cudnnSetConvolutionGroupCount");
    // The default would allow TF32 unasked.
    const bool exact = c.precision == GpuPrecision::kFloat32;
    check_dnn(
        cudnnSetConvolutionMathType(sums.get(), exact ? CUDNN_FMA_MATH : CUDNN_TENSOR_OP_MATH),
        "cudnnSetConvolutionMathType");
  }

  Descriptor<cudnnTensorStruct> x;
  Descriptor<cudnnTensorStruct> y;
  Descriptor<cudnnFilterStruct> filters =
      create(cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor);
  Descriptor<cudnnConvolutionStruct> sums =
      create(cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor);
};

struct PoolingDescriptors {
  explicit PoolingDescriptors(const Pooling& p) : x(describe(p.x)), y(describe(p.y)) {
    cudnnPoolingMode_t mode = CUDNN_POOLING_MAX;
    if (p.mode == PoolMode::kAverageWithPadding) mode = CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING;
    if (p.mode == PoolMode::kAverageWithoutPadding)
      mode = CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING;
    check_dnn(cudnnSetPoolingNdDescriptor(window.get(), mode, CUDNN_PROPAGATE_NAN, p.x.rank - 2,
                                          p.slide.size.data(), p.slide.padding.data(),
                                          p.slide.stride.data()),
              "cudnnSetPoolingNdDescriptor");
  }

  Descriptor<cudnnTensorStruct> x;
  Descriptor<cudnnTensorStruct> y;
  Descriptor<cudnnPoolingStruct> window =
      create(cudnnCreatePoolingDescriptor, cudnnDestroyPoolingDescriptor);
};

}  // namespace sampan::cuda::dnn
