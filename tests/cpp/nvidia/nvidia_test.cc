// The real module and the real cuDNN, as far as they work without a GPU.

#include <dlfcn.h>
#include <doctest/doctest.h>

#include "sampan/backend/cuda/kernels/windows.h"
#include "sampan/backend/cuda/nvidia/algorithms.h"
#include "sampan/backend/cuda/nvidia/descriptors.h"
#include "sampan/backend/device.h"

namespace sampan::cuda {
namespace {

Window sample_window(int choice, bool dilated) {
  Window window;
  for (int i = choice % 2; i < 3; ++i) {
    const RandomKey key = RandomKey(choice).child(i);
    const auto draw = [&](int which, Index count) {
      return static_cast<Index>(key.child(which).bits() % count);
    };
    WindowAxis& axis = window[i];
    axis = {1 + draw(0, 4), 1 + draw(1, 3), 0, dilated ? 1 + draw(2, 2) : 1};
    axis.padding = draw(3, axis.kernel_size);
    axis.input_size = axis.span() + draw(4, 9);
    axis.output_size = 1 + ((axis.input_size + (2 * axis.padding) - axis.span()) / axis.stride);
  }
  return window;
}

TEST_CASE("the module loads, and finds a GPU or says why not") {
  void* const library = dlopen(SAMPAN_MODULE, RTLD_NOW);
  if (library == nullptr) FAIL(std::string(dlerror()));
  const GpuModule& module = *reinterpret_cast<GpuModuleEntry>(dlsym(library, kGpuModuleEntry))();
  CHECK_FALSE(module.emulated);
  try {
    const int count = module.count();
    CHECK(count > 0);
  } catch (const Error& error) {
    CHECK(std::string(error.what()).starts_with("CUDA finds no GPU: "));
    CHECK_THROWS_WITH_AS(module.open(0), error.what(), Error);
  }
}

#if CUDNN_MAJOR >= 9
TEST_CASE("a refusal by cuDNN leaves the call to our kernels, and a failure is an error") {
  for (const auto status :
       {CUDNN_STATUS_NOT_SUPPORTED_SHAPE, CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER,
        CUDNN_STATUS_INTERNAL_ERROR_BAD_LAUNCH_PARAM}) {
    CHECK_THROWS_AS(dnn::check_dnn(status, "a call"), dnn::Unsupported);
  }
  CHECK_THROWS_AS(dnn::check_dnn(CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED, "a call"),
                  MemoryError);
  CHECK_THROWS_AS(dnn::check_dnn(CUDNN_STATUS_BAD_PARAM, "a call"), Error);
}

TEST_CASE("a wrong driver or a missing library is an error, and no refusal of a shape") {
  for (int number = 3000; number <= 3012; ++number) {
    const auto status = static_cast<cudnnStatus_t>(number);
    if (number >= 3005 && number <= 3009) {
      CHECK_THROWS_WITH_AS(dnn::check_dnn(status, "a call"), doctest::Contains("Install"), Error);
    } else {
      CHECK_THROWS_AS(dnn::check_dnn(status, "a call"), dnn::Unsupported);
    }
  }
}

TEST_CASE("a bad installation is an error if it leaves no algorithm") {
  using Offer = cudnnConvolutionFwdAlgoPerf_t;
  const auto usable = [](const std::vector<cudnnStatus_t>& offered, cudnnStatus_t measured) {
    const auto ask = [&](int /*room*/, int* count, Offer* offers) {
      for (const cudnnStatus_t status : offered) offers[(*count)++].status = status;
      return CUDNN_STATUS_SUCCESS;
    };
    return dnn::rank<Offer>(ask, [&](auto...) { return measured; }).size();
  };
  constexpr auto kFine = CUDNN_STATUS_SUCCESS;
  constexpr auto kShape = CUDNN_STATUS_NOT_SUPPORTED_SHAPE;
  constexpr auto kMissing = CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE;
  CHECK(usable({kShape, kShape}, kFine) == 0);
  CHECK(usable({kMissing, kFine}, kFine) == 1);
  CHECK_THROWS_AS(usable({kMissing, kShape}, kFine), Error);
  CHECK_THROWS_AS(usable({kFine}, kMissing), Error);
}
#endif

TEST_CASE("a workspace that does not fit gives way to a smaller one") {
  const std::vector<dnn::Algorithm> algorithms{{0, 500}, {1, 900}, {2, 300}, {3, 200}, {4, 100}};
  std::vector<int> tried;
  const auto run_with = [&](std::size_t free_bytes, cudnnStatus_t status) {
    tried.clear();
    dnn::run_first_that_works(algorithms, [&](const dnn::Algorithm& algorithm) {
      tried.push_back(algorithm.number);
      if (algorithm.workspace_bytes > free_bytes) throw MemoryError("no room");
      return status;
    });
  };
  run_with(1000, CUDNN_STATUS_SUCCESS);
  CHECK(tried == std::vector{0});
  run_with(250, CUDNN_STATUS_SUCCESS);
  CHECK(tried == std::vector{0, 2, 3});
  CHECK_THROWS_WITH_AS(run_with(50, CUDNN_STATUS_SUCCESS), "no room", MemoryError);
  CHECK_THROWS_AS(run_with(250, CUDNN_STATUS_NOT_SUPPORTED), MemoryError);
  CHECK_THROWS_AS(run_with(1000, CUDNN_STATUS_NOT_SUPPORTED), dnn::Unsupported);
  CHECK(tried.size() == algorithms.size());
  CHECK_THROWS_AS(run_with(1000, CUDNN_STATUS_EXECUTION_FAILED), Error);
  CHECK(tried == std::vector{0});
}

TEST_CASE("cuDNN takes our strides for its channels-last format") {
  for (int choice = 0; choice < 20; ++choice) {
    const dnn::Tensor ours = describe(sample_window(choice, true), 2, 6, 4)->x;
    const auto theirs = dnn::describe(ours);
    REQUIRE(cudnnSetTensorNdDescriptorEx(theirs.get(), CUDNN_TENSOR_NHWC, dnn::kDataType, ours.rank,
                                         ours.sizes.data()) == CUDNN_STATUS_SUCCESS);
    dnn::Tensor read;
    cudnnDataType_t type{};
    cudnnGetTensorNdDescriptor(theirs.get(), 5, &type, &read.rank, read.sizes.data(),
                               read.strides.data());
    CHECK(read == ours);
  }
}

TEST_CASE("cuDNN accepts our descriptors and expects results of our sizes") {
  for (int choice = 0; choice < 40; ++choice) {
    std::array<int, 5> sizes{};
    const DnnGeometry c = *describe(sample_window(choice, true), 2, 6, 12);
    const dnn::ConvolutionDescriptors convolution(
        {c.x, c.y, c.slide, 1 + (choice % 3), static_cast<GpuPrecision>(choice / 3 % 3)});
    CHECK(cudnnGetConvolutionNdForwardOutputDim(convolution.sums.get(), convolution.x.get(),
                                                convolution.filters.get(), c.x.rank,
                                                sizes.data()) == CUDNN_STATUS_SUCCESS);
    CHECK(sizes == c.y.sizes);

    sizes = {};
    const DnnGeometry p = *describe(sample_window(choice, false), 2, 6, 6);
    const dnn::PoolingDescriptors pooling(
        {static_cast<dnn::PoolMode>(choice % 3), p.x, p.y, p.slide});
    CHECK(cudnnGetPoolingNdForwardOutputDim(pooling.window.get(), pooling.x.get(), p.x.rank,
                                            sizes.data()) == CUDNN_STATUS_SUCCESS);
    CHECK(sizes == p.y.sizes);
  }
}

}  // namespace
}  // namespace sampan::cuda
