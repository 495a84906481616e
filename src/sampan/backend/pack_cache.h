#pragma once

#include <atomic>
#include <vector>

#include "sampan/backend/backend.h"
#include "sampan/base/function_ref.h"

namespace sampan {

// The packed forms of one version of a parameter; a write replaces the whole cache. It takes no
// lock, so threads never wait for each other and a fork cannot leave it closed.
class PackCache {
 public:
  // A recipe begins with one of these, and goes on with all that the packed form depends on.
  enum Use : Index { kMatmul, kConvolution, kWinograd, kChannelsLast, kMatmulFromFile };

  ~PackCache();

  // With a null cache, it only calls `make`.
  static Array<Real> get(PackCache* cache, const Backend& backend, std::vector<Index> recipe,
                         FunctionRef<Array<Real>()> make);

 private:
  struct Entry {
    const Backend* backend;
    std::vector<Index> recipe;
    Array<Real> packed;
    const Entry* next;
  };

  std::atomic<const Entry*> newest_ = nullptr;
};

}  // namespace sampan
