// Loading the CUDA module. It is here, and not in the engine, so that the C library needs no
// loader.

#include <dlfcn.h>

#include <list>
#include <map>
#include <type_traits>

#include "sampan/backend/accelerator.h"
#include "sampan/base/error.h"
#include "sampan/bindings/common.h"

namespace sampan::python {
namespace {

// The library is never closed, since arrays may lie on its GPUs until the process ends.
const GpuModule& load_module(const char* path) {
  if (!std::is_same_v<Real, float>)
    throw Error("a double-precision build computes only on the CPU");
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, kGpuModuleEntry) : nullptr;
  if (entry == nullptr) throw Error(text("the CUDA module cannot be loaded: ", dlerror()));
  const GpuModule& module = *reinterpret_cast<GpuModuleEntry>(entry)();
  if (module.version != GpuModule::kVersion || module.real_bytes != sizeof(Real)) {
    throw Error(text("the CUDA module ", path, " comes from another build of Sampan"));
  }
  return module;
}

// These two are guarded by the GIL. What they return is never destroyed.
const Accelerator* accelerator(const GpuModule& module, int id) {
  static auto* const kOpened = new std::map<const Gpu*, Accelerator>;
  Gpu& gpu = module.open(id);
  return &kOpened->try_emplace(&gpu, module, gpu).first->second;
}

const Devices* lasting(const Devices& wanted) {
  static auto* const kKnown = new std::list<Devices>;
  for (const Devices& known : *kKnown) {
    if (known.gpus == wanted.gpus && known.places_layers == wanted.places_layers &&
        known.precision == wanted.precision)
      return &known;
  }
  return &kKnown->emplace_back(wanted);
}

const Devices* open_gpus(const nb::bytes& path, int first, int count, bool places_layers,
                         GpuPrecision precision) {
  const GpuModule& module = load_module(path.c_str());
  const int present = module.count();
  if (first >= present) {
    throw Error(text("gpu_id is ", first, ", and the GPUs here are numbered 0 to ", present - 1));
  }
  if (count > present) {
    throw Error(text("trainer_count asks for ", count, " GPUs, and there are only ", present));
  }
  expect(first >= 0 && count > 0, "some GPU is asked for");
  Devices devices{.places_layers = places_layers, .precision = precision};
  for (int i = 0; i < count; ++i)
    devices.gpus.push_back(accelerator(module, (first + i) % present));
  return lasting(devices);
}

}  // namespace

void bind_gpu(nb::module_& module) {
  nb::enum_<GpuPrecision>(module, "GpuPrecision")
      .value("float32", GpuPrecision::kFloat32)
      .value("tf32", GpuPrecision::kTf32)
      .value("bfloat16", GpuPrecision::kBfloat16);
  const nb::class_<Devices> devices_class(module, "Devices");
  module.def("gpu_count", [](const nb::bytes& path) { return load_module(path.c_str()).count(); });
  module.def("open_gpus", &open_gpus, nb::rv_policy::reference,
             "So many GPUs from the first on, by that module.");
  module.def("use_gpus", &choose_devices, "New trainers and inferences use these.");
  module.def("use_cpu", [] { choose_devices(nullptr); });
  module.def("gpu_names", [] {
    Names names;
    if (const Devices* devices = chosen_devices()) {
      for (const Accelerator* gpu : devices->gpus) names.push_back(gpu->gpu().name());
    }
    return names;
  });
}

}  // namespace sampan::python
