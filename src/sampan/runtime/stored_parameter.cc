#include "sampan/runtime/stored_parameter.h"

#include <utility>

#include "sampan/backend/accelerator.h"
#include "sampan/backend/update.h"
#include "sampan/base/error.h"
#include "sampan/base/thread_pool.h"

namespace sampan {

std::atomic<std::uint64_t>& parameter_changes() {
  static std::atomic<std::uint64_t> count = 0;
  return count;
}

bool StoredParameter::is_here() const { return gpu_of(values) == active_gpu(); }

Value StoredParameter::current() {
  if (compact) return expanded();
  draw();
  start_cache();
  Value value = Value::matrix(spec.rows(), spec.width());
  value.reals = values;
  value.packs = packs;
  if (is_here()) return value;
  const Replica& replica = replica_here();
  value.reals = replica.values;
  value.packs = replica.packs;
  return value;
}

// The host keeps no expanded copy, which would undo the saving. A GPU has no other form.
Value StoredParameter::expanded() {
  Value value = Value::matrix(spec.rows(), spec.width());
  value.reals = active_gpu() == nullptr ? compact->expanded() : replica_here().values;
  return value;
}

void StoredParameter::unshare() {
  if (compact) {
    values = compact->expanded();
    compact = nullptr;
    packs.reset();
  }
  draw();
  if (!is_here()) {
    Replica& replica = replica_here();
    start_cache();
    std::swap(values, replica.values);
    std::swap(packs, replica.packs);
  }
  if (values.unique()) return;
  const Array<Real> copy(values.size());
  parallel_ranges(values.size(), 2, [&](Range part) {
    active_backend().update->copy_weights(values.data() + part.begin, part.size(),
                                          copy.data() + part.begin);
  });
  values = copy;
  packs.reset();  // its entries are keyed by address
}

void StoredParameter::start_cache() {
  if (!packs) packs = std::make_shared<PackCache>();
}

void StoredParameter::start_version() {
  packs.reset();
  replicas.clear();
  in_file.reset();
  ++version;
  ++parameter_changes();
}

void StoredParameter::draw() {
  if (values.allocated()) return;
  try {
    const HostScope host;
    values = in_file ? in_file->all() : initial->all();
    in_file.reset();
    packs.reset();  // what was packed from the file would never be asked for again
  } catch (const MemoryError& error) {
    throw MemoryError(text("parameter '", spec.name, "': ", error.what()));
  }
}

StoredParameter::Replica& StoredParameter::replica_here() {
  const Accelerator* gpu = active_gpu();
  for (Replica& replica : replicas) {
    if (gpu_of(replica.values) == gpu) return replica;
  }
  try {
    return replicas.emplace_back(Replica{moved_to(gpu, compact ? compact->expanded() : values),
                                         std::make_shared<PackCache>()});
  } catch (const MemoryError& error) {
    throw MemoryError(text("parameter '", spec.name, "': ", error.what()));
  }
}

}  // namespace sampan
