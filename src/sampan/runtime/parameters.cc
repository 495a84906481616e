#include "sampan/runtime/parameters.h"

#include <pthread.h>

#include <algorithm>
#include <mutex>
#include <new>
#include <numeric>
#include <shared_mutex>
#include <unordered_map>

#include "sampan/backend/accelerator.h"
#include "sampan/backend/rows.h"
#include "sampan/base/error.h"
#include "sampan/base/thread_pool.h"
#include "sampan/runtime/initial_values.h"
#include "sampan/runtime/stored_parameter.h"

namespace sampan {
namespace {

// Whoever locks anything in a set holds this shared, and fork() holds it alone. So a child finds
// every lock open and no parameter half written.
std::shared_mutex& fork_gate() {
  static std::shared_mutex* const kGate = [] {
    // Holders of the gate allocate and use the pool, so a fork must take the gate before their
    // locks; and the handler that is registered last runs first.
    memory_statistics();
    thread_count();
    pthread_atfork([] { fork_gate().lock(); }, [] { fork_gate().unlock(); },
                   [] { new (&fork_gate()) std::shared_mutex; });
    return new std::shared_mutex;
  }();
  return *kGate;
}

class Lock {
 public:
  explicit Lock(std::mutex& mutex) : gate_(fork_gate()), lock_(mutex) {}

 private:
  std::shared_lock<std::shared_mutex> gate_;
  std::lock_guard<std::mutex> lock_;
};

// Reads rows of a table that lives on another device.
class DistantRows final : public RowProvider {
 public:
  DistantRows(Array<Real> table, Index width) : table_(std::move(table)), width_(width) {}

  void read(const Index* rows, Index count, Real* out) const override {
    const DeviceScope scope(gpu_of(table_));
    const Array<Real> found(checked_product(count, width_));
    active_backend().rows->gather(table_.data(), rows, count, width_, found.data());
    std::copy_n(moved_to(nullptr, found).data(), found.size(), out);
  }

 private:
  Array<Real> table_;
  Index width_;
};

Array<Real> fetch_whole(const ParameterSpec& spec, const RowFetcher& fetcher) {
  const HostScope host;
  constexpr Index kElementsAtOnce = Index{1} << 21;
  const Index step = divide_up(kElementsAtOnce, std::max<Index>(spec.width(), 1));
  Array<Real> whole(spec.size());
  for (Index first = 0; first < spec.rows(); first += step) {
    const Array<Index> rows(std::min(step, spec.rows() - first));
    std::iota(rows.begin(), rows.end(), first);
    const Array<Real> part = fetcher(rows);
    expect(part.size() == rows.size() * spec.width(), "a fetch gives the rows that it was asked");
    std::copy(part.begin(), part.end(), whole.data() + (first * spec.width()));
  }
  return whole;
}

}  // namespace

struct ParameterSet::State {
  // Each parameter has a lock of its own, so a long write keeps nobody from the others.
  struct LockedParameter {
    std::mutex mutex;
    StoredParameter parameter;
  };

  std::uint64_t seed = 0;
  std::mutex mutex;
  std::vector<std::string> names;
  std::unordered_map<std::string, LockedParameter>
      slots;  // never erased, so references to them last

  LockedParameter* find(const std::string& name) {
    const Lock lock(mutex);
    const auto found = slots.find(name);
    return found == slots.end() ? nullptr : &found->second;
  }

  LockedParameter& slot(const std::string& name) {
    if (LockedParameter* found = find(name)) return *found;
    throw ModelError(text("there is no parameter '", name, "'"));
  }

  template <class Use>
  auto with(const std::string& name, const Use& use) {
    LockedParameter& found = slot(name);
    const Lock lock(found.mutex);
    return use(found.parameter);
  }
};

ParameterSet::ParameterSet(std::uint64_t seed) : state_(std::make_unique<State>()) {
  state_->seed = seed;
  fork_gate();
  ++parameter_changes();
}

ParameterSet::~ParameterSet() = default;

void ParameterSet::declare(const ParameterSpec& spec) {
  {
    const Lock lock(state_->mutex);
    if (!state_->slots.contains(spec.name)) {
      StoredParameter fresh{spec, std::make_shared<InitialValues>(state_->seed, spec)};
      fresh.first_spec = spec;
      state_->slots[spec.name].parameter = std::move(fresh);
      state_->names.push_back(spec.name);
      return;
    }
  }
  state_->with(spec.name, [&](StoredParameter& parameter) {
    if (parameter.spec.size() != spec.size()) {
      throw ModelError(text("parameter '", spec.name, "' has the shape ",
                            shape_text(parameter.spec.dims), ", but the network needs ",
                            shape_text(spec.dims)));
    }
    if (parameter.is_remote() && parameter.spec.width() != spec.width()) {
      throw ModelError(text("table '", spec.name, "' is on the parameter servers with the shape ",
                            shape_text(parameter.spec.dims), ", but the network needs ",
                            shape_text(spec.dims)));
    }
    parameter.spec = spec;
  });
}

bool ParameterSet::contains(const std::string& name) const { return state_->find(name) != nullptr; }

std::vector<std::string> ParameterSet::names() const {
  const Lock lock(state_->mutex);
  return state_->names;
}

ParameterSpec ParameterSet::spec(const std::string& name) const {
  return state_->with(name, [](const StoredParameter& parameter) { return parameter.spec; });
}

std::optional<ParameterSet::Outline> ParameterSet::outline(const std::string& name) const {
  State::LockedParameter* const found = state_->find(name);
  if (found == nullptr) return std::nullopt;
  const Lock lock(found->mutex);
  const StoredParameter& parameter = found->parameter;
  return Outline{parameter.spec.rows(), parameter.spec.width(), parameter.is_remote(),
                 parameter.compact != nullptr, parameter.in_file != nullptr};
}

Value ParameterSet::value(const std::string& name) const {
  std::shared_ptr<const RowFetcher> fetcher;
  Value local = state_->with(name, [&](StoredParameter& parameter) {
    if (parameter.is_remote()) fetcher = parameter.remote;
    return fetcher ? Value() : parameter.current();
  });
  if (!fetcher) return local;
  // A fetch waits for the network, so it must run under no lock.
  StoredParameter copy{spec(name)};
  copy.values = fetch_whole(copy.spec, *fetcher);
  return copy.current();
}

void ParameterSet::values_on_host(std::span<const std::string* const> names,
                                  FunctionRef<void(std::size_t, Value&&)> take) const {
  std::vector<State::LockedParameter*> slots(names.size());
  const std::shared_lock gate(fork_gate());
  {
    const std::scoped_lock lock(state_->mutex);
    for (std::size_t i = 0; i < names.size(); ++i) {
      const auto found = state_->slots.find(*names[i]);
      if (found != state_->slots.end()) slots[i] = &found->second;
    }
  }
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (slots[i] == nullptr) continue;
    const std::scoped_lock lock(slots[i]->mutex);
    StoredParameter& parameter = slots[i]->parameter;
    if (parameter.values.allocated() && !parameter.compact && parameter.is_here()) {
      take(i, parameter.current());
    }
  }
}

Value ParameterSet::table(const std::string& name) const {
  return state_->with(name, [](StoredParameter& parameter) {
    Value table = Value::matrix(parameter.spec.rows(), parameter.spec.width());
    if (parameter.is_remote()) {
      table.provider = std::make_shared<RemoteRows>(parameter.remote, table.width);
      return table;
    }
    if (parameter.spec.sparse_update && parameter.values.allocated() &&
        gpu_of(parameter.values) != nullptr && active_gpu() != nullptr && !parameter.is_here()) {
      table.provider = std::make_shared<DistantRows>(parameter.values, table.width);
      return table;
    }
    if (parameter.in_file && parameter.in_file->has_rows_of(table.width)) {
      table.provider = parameter.in_file;
      return table;
    }
    if (parameter.values.allocated() || parameter.compact || parameter.in_file ||
        parameter.initial->width() != parameter.spec.width()) {
      return parameter.current();
    }
    table.provider = parameter.initial;
    return table;
  });
}

Value ParameterSet::weights(const std::string& name) const {
  const Value found = state_->with(name, [](StoredParameter& parameter) {
    Value weights = Value::matrix(parameter.spec.rows(), parameter.spec.width());
    parameter.start_cache();
    weights.compact = parameter.compact;
    weights.provider = parameter.in_file;
    weights.packs = parameter.packs;
    return weights;
  });
  return found.compact || found.provider ? found : value(name);
}

std::shared_ptr<const CompactWeights> ParameterSet::compact(const std::string& name) const {
  return state_->with(name, [](const StoredParameter& parameter) { return parameter.compact; });
}

void ParameterSet::set_compact(const std::string& name, CompactWeights weights) {
  auto held = std::make_shared<const CompactWeights>(std::move(weights));
  state_->with(name, [&](StoredParameter& parameter) {
    expect(held->halves.size() + held->integers.size() == parameter.spec.size(),
           "compact weights have their parameter's size");
    parameter.values = {};
    parameter.compact = std::move(held);
    parameter.start_version();
  });
}

void ParameterSet::set_in_file(const std::string& name, FileTensor tensor) {
  auto held = std::make_shared<const FileTensor>(std::move(tensor));
  state_->with(name, [&](StoredParameter& parameter) {
    expect(held->size() == parameter.spec.size() && !parameter.remote,
           "a tensor in a file has the size of its parameter, which is local");
    parameter.values = {};
    parameter.compact = nullptr;
    parameter.start_version();
    parameter.in_file = std::move(held);
  });
}

void ParameterSet::leave_files() {
  const HostScope host;
  for (const std::string& name : names()) {
    state_->with(name, [](StoredParameter& parameter) {
      if (parameter.in_file) parameter.current();
    });
  }
}

void ParameterSet::set(const std::string& name, Array<Real> values) {
  state_->with(name, [&](StoredParameter& parameter) {
    if (values.size() != parameter.spec.size()) {
      throw ModelError(text("parameter '", name, "' has the shape ",
                            shape_text(parameter.spec.dims), ", but was given ", values.size(),
                            " values"));
    }
    parameter.values = std::move(values);
    parameter.compact = nullptr;
    parameter.start_version();
  });
}

void ParameterSet::resize(const std::string& name, const std::vector<Index>& dims,
                          Array<Real> values) {
  state_->with(name, [&](StoredParameter& parameter) {
    ParameterSpec spec = parameter.spec;
    spec.dims = dims;
    expect(values.size() == spec.size(), "a parameter's new values have its new size");
    parameter.spec = std::move(spec);
    parameter.values = std::move(values);
    parameter.compact = nullptr;
    parameter.start_version();
  });
}

void ParameterSet::share(const std::string& name, const Value& value) {
  set(name, value.reals);
  state_->with(name, [&](StoredParameter& parameter) { parameter.packs = value.packs; });
}

void ParameterSet::make_remote(const std::string& name, RowFetcher fetcher) {
  auto held = std::make_shared<const RowFetcher>(std::move(fetcher));
  state_->with(name, [&](StoredParameter& parameter) {
    std::swap(parameter.remote, held);  // the old one ends outside the lock
    parameter.values = {};
    parameter.compact = nullptr;
    parameter.start_version();
  });
}

bool ParameterSet::is_remote(const std::string& name) const {
  return state_->with(name, [](const StoredParameter& parameter) { return parameter.is_remote(); });
}

ParameterSet::Origin ParameterSet::origin(const std::string& name) const {
  return state_->with(name, [&](const StoredParameter& parameter) {
    const bool untouched = !parameter.values.allocated() && !parameter.remote &&
                           !parameter.compact && !parameter.in_file &&
                           parameter.first_spec.width() == parameter.spec.width();
    return Origin{state_->seed, parameter.first_spec, untouched};
  });
}

void ParameterSet::reserve_write(const std::string& name) {
  if (is_remote(name)) set(name, value(name).reals);
  state_->with(name, [](StoredParameter& parameter) { parameter.unshare(); });
}

void ParameterSet::update(const std::string& name, FunctionRef<void(Real*)> write) {
  if (is_remote(name)) reserve_write(name);
  state_->with(name, [&](StoredParameter& parameter) {
    parameter.unshare();
    parameter.start_version();
    write(parameter.values.data());
  });
}

std::uint64_t ParameterSet::version(const std::string& name) const {
  return state_->with(name, [](const StoredParameter& parameter) { return parameter.version; });
}

std::shared_ptr<ParameterSet> ParameterSet::snapshot() const {
  auto copy = std::make_shared<ParameterSet>(state_->seed);
  copy->state_->names = names();
  for (const std::string& name : copy->state_->names) {
    copy->state_->slots[name].parameter = state_->with(name, [](StoredParameter& parameter) {
      if (parameter.values.allocated() || parameter.compact || parameter.in_file)
        parameter.start_cache();  // for both sets to share
      return parameter;
    });
  }
  return copy;
}

}  // namespace sampan
