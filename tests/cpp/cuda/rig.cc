#include "rig.h"

#include <dlfcn.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "sampan/backend/cpu/backends.h"

namespace sampan::test {
namespace {

constexpr Index kGuardItems = 16;
constexpr Real kGuard = 12345;

const GpuModule* load_module() {
  const char* const given = std::getenv("SAMPAN_CUDA_MODULE");
  void* const library = dlopen(given != nullptr ? given : SAMPAN_HOST_MODULE, RTLD_NOW);
  if (library == nullptr) throw Error(dlerror());
  return reinterpret_cast<GpuModuleEntry>(dlsym(library, kGpuModuleEntry))();
}

bool agree(double got, double expected, double tolerance) {
  if (std::isnan(expected)) return std::isnan(got);
  if (std::isinf(expected)) return got == expected;
  return std::abs(got - expected) <= tolerance * (1 + std::abs(expected));
}

std::string difference(const std::vector<std::vector<double>>& got,
                       const std::vector<std::vector<double>>& expected, double tolerance) {
  if (got.size() != expected.size()) return "the sides made different arrays";
  for (std::size_t k = 0; k < got.size(); ++k) {
    if (got[k].size() != expected[k].size()) return text("result ", k, " has another size");
    for (std::size_t i = 0; i < got[k].size(); ++i) {
      if (agree(got[k][i], expected[k][i], tolerance)) continue;
      return text("result ", k, ", item ", i, " is ", got[k][i], ", not ", expected[k][i]);
    }
  }
  return "";
}

}  // namespace

const GpuModule& module() {
  static const GpuModule* const kModule = load_module();
  return *kModule;
}

Gpu& first_gpu() {
  Gpu& gpu = module().open(0);
  gpu.select();
  return gpu;
}

Side::Side(bool on_gpu) : on_gpu_(on_gpu) { first_gpu(); }

Side::~Side() {
  join(Joining::kNone);
  for (Real* block : blocks_) module().open(0).release(block);
}

const Backend& Side::backend() const {
  return on_gpu_ ? module().backend : *cpu::cpu_backends().back();
}

Real* Side::array(std::vector<Real> items) {
  items.insert(items.begin(), kGuardItems, kGuard);
  items.insert(items.end(), kGuardItems, kGuard);
  std::vector<Real>& kept = arrays_.emplace_back(std::move(items));
  if (!on_gpu_) return kept.data() + kGuardItems;
  void* const block = first_gpu().allocate_copy(kept.data(), kept.size() * sizeof(Real));
  return blocks_.emplace_back(static_cast<Real*>(block)) + kGuardItems;
}

Real* Side::random(Index size, double low, double high) {
  const RandomKey key = next_key();
  std::vector<Real> items(size);
  for (Index i = 0; i < size; ++i)
    items[i] = static_cast<Real>(low + ((high - low) * key.uniform(i)));
  return array(std::move(items));
}

Real* Side::tied(Index size, bool with_nan) {
  const RandomKey key = next_key();
  std::vector<Real> items(size);
  for (Index i = 0; i < size; ++i) {
    items[i] = static_cast<Real>(std::floor(5 * key.uniform(i)) - 2);
    if (with_nan && key.uniform(size + i) < 0.02) items[i] = kNaN;
  }
  return array(std::move(items));
}

Index* Side::ids(std::vector<Index> items) { return ids_.emplace_back(std::move(items)).data(); }

Index* Side::random_ids(Index size, Index low, Index high) {
  const RandomKey key = next_key();
  std::vector<Index> items(size);
  for (Index i = 0; i < size; ++i)
    items[i] = low + static_cast<Index>(key.child(i).bits() % (high - low));
  return ids(std::move(items));
}

Segments Side::segments(Index first, const std::vector<Index>& lengths) {
  std::vector<Index> starts{first};
  for (const Index length : lengths) starts.push_back(starts.back() + length);
  return {std::ssize(lengths), ids(std::move(starts))};
}

std::vector<std::vector<double>> Side::results() {
  std::vector<std::vector<double>> all{notes_};
  for (std::vector<Index>& items : ids_) {
    all.emplace_back(items.begin(), items.end());
    std::fill(items.begin(), items.end(), -7);
  }
  for (std::size_t k = 0; k < arrays_.size(); ++k) {
    std::vector<Real>& items = arrays_[k];
    if (on_gpu_) first_gpu().download(items.data(), blocks_[k], items.size() * sizeof(Real));
    all.emplace_back(items.begin(), items.end());
  }
  return all;
}

void compare_sides(const std::string& name, FunctionRef<void(Side&)> run, double tolerance) {
  const auto results_on = [&](bool on_gpu) {
    Side side(on_gpu);
    run(side);
    return side.results();
  };
  INFO(name);
  const Index bytes_before = first_gpu().live_bytes();
  CHECK(difference(results_on(true), results_on(false), tolerance) == std::string());
  CHECK(first_gpu().live_bytes() == bytes_before);
}

}  // namespace sampan::test
