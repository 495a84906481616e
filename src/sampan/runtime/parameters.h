#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sampan/base/function_ref.h"
#include "sampan/graph/compact_weights.h"
#include "sampan/graph/file_tensor.h"
#include "sampan/graph/table_rows.h"
#include "sampan/graph/value.h"
#include "sampan/layers/description.h"

namespace sampan {

// Named values in the original's layout. Initial values are drawn on first use, as a function of
// seed, name and row. All members are thread-safe. An unknown name is a ModelError.
// Values are read and written on the active device (see DeviceScope). They live where they were
// last written, and any other device gets a copy of each version that it asks for.
class ParameterSet {
 public:
  explicit ParameterSet(std::uint64_t seed);
  ~ParameterSet();

  // Adds a parameter, or gives an existing one these settings and keeps its values. Throws
  // ModelError, with both shapes, if the number of elements differs.
  void declare(const ParameterSpec& spec);
  bool contains(const std::string& name) const;
  std::vector<std::string> names() const;  // in order of declaration
  ParameterSpec spec(const std::string& name) const;

  // What a run asks of each of its parameters, in one look. Nothing for an unknown name.
  struct Outline {
    Index rows = 0;
    Index width = 0;
    bool remote = false;
    bool compact = false;
    bool in_file = false;
  };
  std::optional<Outline> outline(const std::string& name) const;

  // The current values, dense, with their cache of packed forms. They never change under a holder:
  // a later write copies them first.
  Value value(const std::string& name) const;
  // The same for a parameter that is only looked up by row. If nothing was drawn yet, nothing is:
  // the value has a provider in place of reals. So has a sparsely updated table that lives on
  // another GPU than the active one.
  Value table(const std::string& name) const;

  // The same for one that only matmuls read, on the host. If it is compact, the value has that
  // form in place of reals, and if it is in a file, that as its provider.
  Value weights(const std::string& name) const;
  // Calls take(i, value(*names[i])) for each that lies whole on the host, in less time than single
  // calls would take. Only for a caller on the host; `take` may not use this set.
  void values_on_host(std::span<const std::string* const> names,
                      FunctionRef<void(std::size_t, Value&&)> take) const;
  // Null unless it is compact.
  std::shared_ptr<const CompactWeights> compact(const std::string& name) const;

  // Replaces the values with `values`, which must have the parameter's size.
  void set(const std::string& name, Array<Real> values);
  // The same for a parameter that gets other dims.
  void resize(const std::string& name, const std::vector<Index>& dims, Array<Real> values);
  // set() with the reals of a dense value, whose cache of packed forms is then shared too.
  void share(const std::string& name, const Value& value);
  // set() with a compact form, which value() expands. A write makes it whole again.
  void set_compact(const std::string& name, CompactWeights weights);
  // set() with values that stay in their file: table() and weights() read what they need of them,
  // and all else reads them for good.
  void set_in_file(const std::string& name, FileTensor tensor);
  // Reads all such values for good.
  void leave_files();

  // Drops a table's values, which are now held elsewhere. table() then fetches the rows that are
  // read, and value() all of them, and neither keeps any. A write makes the table local again.
  void make_remote(const std::string& name, RowFetcher fetcher);
  bool is_remote(const std::string& name) const;

  // What the initial values are a function of, so that another process can draw them.
  struct Origin {
    std::uint64_t seed = 0;
    ParameterSpec spec;
    bool untouched = false;  // they have been neither drawn nor replaced
  };
  Origin origin(const std::string& name) const;

  // Makes the values unshared, which may allocate and so throw, and changes nothing that is seen.
  void reserve_write(const std::string& name);
  // Calls `write` with the values, to change them in place, and starts a new version. After
  // reserve_write it allocates nothing, unless someone took the values in between.
  void update(const std::string& name, FunctionRef<void(Real*)> write);
  std::uint64_t version(const std::string& name) const;

  // A set with the current values, shared until either side writes.
  std::shared_ptr<ParameterSet> snapshot() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sampan
