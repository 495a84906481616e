#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "sampan/backend/pack_cache.h"
#include "sampan/graph/compact_weights.h"
#include "sampan/graph/file_tensor.h"
#include "sampan/graph/table_rows.h"
#include "sampan/graph/value.h"
#include "sampan/layers/description.h"
#include "sampan/runtime/initial_values.h"

namespace sampan {

// Rises whenever any parameter of the process gets a new version, or a set of them is made.
std::atomic<std::uint64_t>& parameter_changes();

// One parameter of a ParameterSet, which does the locking. "Here" is the active device.
struct StoredParameter {
  // The current version on another device than its own.
  struct Replica {
    Array<Real> values;
    std::shared_ptr<PackCache> packs;
  };

  ParameterSpec spec;
  std::shared_ptr<const InitialValues> initial;
  Array<Real> values;                // not allocated until first use
  std::shared_ptr<PackCache> packs;  // null until this version is first read
  std::uint64_t version = 0;
  std::vector<Replica> replicas;
  ParameterSpec first_spec;                  // the one that `initial` follows
  std::shared_ptr<const RowFetcher> remote;  // in place of `initial`, until values are allocated
  std::shared_ptr<const CompactWeights> compact;  // in place of `values`, until they are written
  std::shared_ptr<const FileTensor> in_file;  // in place of `values`, until they are needed whole

  bool is_remote() const { return remote && !values.allocated() && !compact; }
  bool is_here() const;

  // The values as they are here, drawn or copied first if need be.
  Value current();
  // Makes `values` lie here and have no other holder, so that they can be written.
  void unshare();
  void start_cache();
  void start_version();

 private:
  void draw();
  Value expanded();
  Replica& replica_here();
};

}  // namespace sampan
