#include "sampan/backend/cuda/dnn.h"

#include <map>
#include <vector>

#include "sampan/backend/cuda/driver.h"
#include "sampan/backend/cuda/nvidia/algorithms.h"
#include "sampan/backend/cuda/nvidia/context.h"
#include "sampan/backend/cuda/nvidia/descriptors.h"
#include "sampan/backend/cuda/scratch.h"

namespace sampan::cuda::dnn {
namespace {

// cuDNN's factors have the type of the data. With a beta of 0, the result is not read.
constexpr Real kOne = 1;
constexpr Real kZero = 0;

// Images of varying sizes would otherwise fill the host's memory with plans.
constexpr std::size_t kMostPlans = 4096;

enum class Pass : char { kForward, kData, kFilter };

// A handle serves one device, and one thread at a time.
struct Library {
  std::mutex mutex;
  cudnnHandle_t handle = nullptr;
  std::map<std::pair<Pass, Convolution>, std::vector<Algorithm>> plans;
};

// Calls work(library). False if cuDNN does not support what it asks.
template <class Work>
bool attempt(const Work& work) {
  static auto& libraries = *new std::vector<Library>(driver::device_count());
  selected_gpu().launch_joined();
  Library& library = libraries.at(current_device());
  const std::lock_guard lock(library.mutex);
  if (library.handle == nullptr) {
    cudnnHandle_t handle = nullptr;
    cudnnStatus_t status = cudnnCreate(&handle);
    if (status == CUDNN_STATUS_SUCCESS)
      status = cudnnSetStream(handle, context_of(current_device()).stream);
    if (status != CUDNN_STATUS_SUCCESS) {
      const std::string message =
          text("cuDNN cannot start on GPU ", current_device(), ": ", cudnnGetErrorString(status));
      if (lacks_memory(status)) throw MemoryError(message);
      throw Error(message);
    }
    library.handle = handle;
  }
  try {
    work(library);
    return true;
  } catch (const Unsupported&) {
    return false;
  }
}

// The three passes' functions differ in the order of their operands, given here as cuDNN takes
// them: two arguments and the result.
template <class Performance, class First, class Second, class Result>
void convolve(Library& library, const std::pair<Pass, Convolution>& key,
              cudnnConvolutionDescriptor_t sums, First first, Numbers first_data, Second second,
              Numbers second_data, Result result, Results result_data, auto ask, auto measure,
              auto run) {
  cudnnHandle_t handle = library.handle;
  auto plan = library.plans.find(key);
  if (plan == library.plans.end()) {
    if (library.plans.size() >= kMostPlans) library.plans.clear();
    plan = library.plans
               .emplace(key, rank<Performance>(
                                 [&](auto... rest) {
                                   return ask(handle, first, second, sums, result, rest...);
                                 },
                                 [&](auto... rest) {
                                   return measure(handle, first, second, sums, result, rest...);
                                 }))
               .first;
  }
  run_first_that_works(plan->second, [&](const Algorithm& algorithm) {
    const Scratch<char> workspace(static_cast<Index>(algorithm.workspace_bytes));
    return run(handle, &kOne, first, first_data.data(), second, second_data.data(), sums,
               static_cast<decltype(Performance::algo)>(algorithm.number), workspace.view().data(),
               algorithm.workspace_bytes, &kZero, result, result_data.data());
  });
}

}  // namespace

bool convolution_forward(const Convolution& convolution, Numbers x, Numbers filters, Results y) {
  return attempt([&](Library& library) {
    const ConvolutionDescriptors d(convolution);
    convolve<cudnnConvolutionFwdAlgoPerf_t>(
        library, {Pass::kForward, convolution}, d.sums.get(), d.x.get(), x, d.filters.get(),
        filters, d.y.get(), y, cudnnGetConvolutionForwardAlgorithm_v7,
        cudnnGetConvolutionForwardWorkspaceSize, cudnnConvolutionForward);
  });
}

bool convolution_backward_data(const Convolution& convolution, Numbers filters, Numbers dy,
                               Results dx) {
  return attempt([&](Library& library) {
    const ConvolutionDescriptors d(convolution);
    convolve<cudnnConvolutionBwdDataAlgoPerf_t>(
        library, {Pass::kData, convolution}, d.sums.get(), d.filters.get(), filters, d.y.get(), dy,
        d.x.get(), dx, cudnnGetConvolutionBackwardDataAlgorithm_v7,
        cudnnGetConvolutionBackwardDataWorkspaceSize, cudnnConvolutionBackwardData);
  });
}

bool convolution_backward_filter(const Convolution& convolution, Numbers x, Numbers dy,
                                 Results d_filters) {
  return attempt([&](Library& library) {
    const ConvolutionDescriptors d(convolution);
    convolve<cudnnConvolutionBwdFilterAlgoPerf_t>(
        library, {Pass::kFilter, convolution}, d.sums.get(), d.x.get(), x, d.y.get(), dy,
        d.filters.get(), d_filters, cudnnGetConvolutionBackwardFilterAlgorithm_v7,
        cudnnGetConvolutionBackwardFilterWorkspaceSize, cudnnConvolutionBackwardFilter);
  });
}

bool pooling_forward(const Pooling& pooling, In x, Out y) {
  return attempt([&](const Library& library) {
    const PoolingDescriptors d(pooling);
    check_dnn(cudnnPoolingForward(library.handle, d.window.get(), &kOne, d.x.get(), x.data(),
                                  &kZero, d.y.get(), y.data()),
              "cudnnPoolingForward");
  });
}

bool pooling_backward(const Pooling& pooling, In dy, Out dx) {
  return attempt([&](const Library& library) {
    const PoolingDescriptors d(pooling);
    // An average's gradient depends on neither y nor x, so arrays of their shapes stand in.
    check_dnn(
        cudnnPoolingBackward(library.handle, d.window.get(), &kOne, d.y.get(), dy.data(), d.y.get(),
                             dy.data(), d.x.get(), dx.data(), &kZero, d.x.get(), dx.data()),
        "cudnnPoolingBackward");
  });
}

}  // namespace sampan::cuda::dnn
