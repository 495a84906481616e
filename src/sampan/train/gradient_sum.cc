#include "sampan/train/gradient_sum.h"

#include "sampan/graph/transfer.h"
#include "sampan/train/update/arrays.h"
#include "sampan/train/update/gradient.h"

namespace sampan {
namespace {

constexpr const char* kAccumulatedCounts = "accumulated/counts";

std::string accumulated_name(const ParameterSpec& spec, const char* part) {
  return text("accumulated/", spec.name, "/", part);
}

}  // namespace

void GradientSum::add_to(Gradients& others, const std::vector<ParameterSpec>& parameters) const {
  if (batches == 0) return;
  for (const ParameterSpec& spec : parameters) {
    const auto own = gradients.find(spec.name);
    if (own == gradients.end()) continue;
    const auto [other, added] = others.insert(*own);
    if (added) continue;
    const Accelerator* gpu = gpu_of(other->second.reals);
    const DeviceScope scope(gpu);
    const Value earlier = moved_to(gpu, own->second);
    other->second = sum({shaped_gradient(spec, &earlier), shaped_gradient(spec, &other->second)});
  }
}

void GradientSum::save(const std::vector<ParameterSpec>& parameters, OptimizerState& state) const {
  if (batches == 0) return;
  state.integers[kAccumulatedCounts] = array_of({batches, samples});
  for (const ParameterSpec& spec : parameters) {
    const auto own = gradients.find(spec.name);
    if (own == gradients.end()) continue;
    const Value on_host = moved_to(nullptr, own->second);
    const Value gradient = shaped_gradient(spec, &on_host);
    if (gradient.reals.size() == 0) continue;
    state.reals[accumulated_name(spec, "gradient")] = gradient.reals;
    if (gradient.kind == Kind::kRowSet)
      state.integers[accumulated_name(spec, "rows")] = gradient.ids;
  }
}

GradientSum GradientSum::restored(const std::vector<ParameterSpec>& parameters,
                                  const OptimizerState& saved) {
  if (!saved.integers.contains(kAccumulatedCounts)) return {};
  const Array<Index> counts = saved_counts(saved, kAccumulatedCounts, 2, Index{1} << 60);
  GradientSum result{.samples = counts[1], .batches = counts[0]};
  for (const ParameterSpec& spec : parameters) {
    const auto reals = saved.reals.find(accumulated_name(spec, "gradient"));
    if (reals == saved.reals.end()) continue;
    Value gradient = Value::matrix(spec.rows(), spec.width());
    gradient.reals = reals->second;
    const auto rows = saved.integers.find(accumulated_name(spec, "rows"));
    if (rows != saved.integers.end()) {
      gradient.kind = Kind::kRowSet;
      gradient.ids = rows->second;
    }
    result.gradients[spec.name] = shaped_gradient(spec, &gradient);
  }
  return result;
}

}  // namespace sampan
