#include "sampan/backend/accelerator.h"

#include <atomic>
#include <cmath>
#include <exception>

#include "sampan/backend/elementwise.h"
#include "sampan/base/error.h"

namespace sampan {
namespace {

std::atomic<const Devices*> process_devices = nullptr;

}  // namespace

void* Accelerator::allocate(std::size_t bytes, const void* host_items) const {
  return host_items != nullptr ? gpu_->allocate_copy(host_items, bytes) : gpu_->allocate(bytes);
}

void Accelerator::fill(Real* items, Index count, Real item) const {
  if (count == 0) return;
  if (item == 0 && !std::signbit(item)) {
    gpu_->zero(items, count * sizeof(Real));
    return;
  }
  const ElementwiseProgram constant{0, {{.opcode = Opcode::kFill, .alpha = item}}, {0}};
  module_->backend.elementwise->run(constant, {}, {&items, 1}, 1, count);
}

const Devices* chosen_devices() { return process_devices; }

void choose_devices(const Devices* devices) { process_devices = devices; }

Index live_gpu_bytes() {
  const Devices* devices = chosen_devices();
  if (devices == nullptr) return 0;
  Index bytes = 0;
  for (const Accelerator* gpu : devices->gpus) bytes += gpu->gpu().live_bytes();
  return bytes;
}

DeviceScope::DeviceScope(const Accelerator* gpu) : outer_(active_gpu()) {
  if (gpu != nullptr && gpu != outer_) gpu->gpu().select();
  set_active_memory(gpu);
}

DeviceScope::~DeviceScope() {
  const Accelerator* inner = active_gpu();
  set_active_memory(outer_);
  if (outer_ == nullptr || outer_ == inner) return;
  try {
    outer_->gpu().select();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a failed GPU fails the next call too
  }
}

JoinedLaunches::~JoinedLaunches() noexcept(false) {
  promise(Joining::kNone);
  // After an error, the GPU's next work starts them.
  if (gpu_ != nullptr && std::uncaught_exceptions() == 0) gpu_->gpu().launch_joined();
}

Measurement::Measurement(const Accelerator* gpu, std::span<const std::span<const Real>> arrays,
                         Index in_norm, Downloads& downloads)
    : on_gpu_(2, gpu), on_host_(downloads.add(on_gpu_)) {
  const DeviceScope scope(gpu);
  gpu->kernels().measure(arrays, in_norm, on_gpu_.data());
}

Magnitudes Measurement::result() const { return {on_host_[0], std::sqrt(on_host_[1])}; }

const Backend& active_backend() {
  const Accelerator* gpu = active_gpu();
  return gpu != nullptr ? gpu->kernels().backend : cpu_backend();
}

void fill_reals(Real* items, Index count, Real item) {
  if (const Accelerator* gpu = active_gpu()) {
    gpu->fill(items, count, item);
  } else if (item == 0 && !std::signbit(item)) {
    std::fill_n(items, count, 0);  // which becomes a memset
  } else {
    std::fill_n(items, count, item);
  }
}

void put_reals(std::span<const Real> from, Real* to) {
  if (const Accelerator* gpu = active_gpu()) {
    if (!from.empty()) gpu->gpu().upload(to, from.data(), from.size_bytes());
  } else {
    std::copy(from.begin(), from.end(), to);
  }
}

}  // namespace sampan
