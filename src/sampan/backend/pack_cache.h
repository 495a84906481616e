#pragma once

#include <atomic>
#include <vector>

#include "sampan/backend/backend.h"
#include "sampan/base/buffer.h"
#include "sampan/base/function_ref.h"

namespace sampan {

// A [depth][columns] matrix at `data`; stored as its transpose if `transposed`.
struct WeightView {
  const Real* data = nullptr;
  Index inner = 0;
  Index columns = 0;
  bool transposed = false;

  bool operator==(const WeightView&) const = default;
};

// Weights in the layout that the matrix kernel reads.
struct PackedWeights {
  Array<Real> panels;
  Index inner = 0;
  Index columns = 0;
};

PackedWeights pack(const Backend& backend, const WeightView& weights);

// The packed forms of one version of a parameter; a write replaces the whole cache. It takes no
// lock, so threads never wait for each other and a fork cannot leave it closed.
class PackCache {
 public:
  ~PackCache();

  PackedWeights get(const Backend& backend, const WeightView& weights);
  // Any other form. The recipe is not empty, and holds all that `make` depends on.
  Array<Real> get(const Backend& backend, std::vector<Index> recipe,
                  FunctionRef<Array<Real>()> make);

 private:
  struct Entry {
    const Backend* backend;
    WeightView view;
    PackedWeights packed;
    const Entry* next;
    std::vector<Index> recipe;
  };

  const PackedWeights& add(Entry entry);

  std::atomic<const Entry*> newest_ = nullptr;
};

}  // namespace sampan
