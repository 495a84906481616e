#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "sampan/runtime/executor.h"
#include "sampan/runtime/parameters.h"

namespace sampan {

// Inference folds batch norm into filters. Looking up all those parameters, only to find them
// unchanged, would take a tenth of a small image's time. So a run leaves its frame to the next,
// with the folded filters in it. It keeps no parameter, which a write would have to copy.
class FoldedFrame {
 public:
  // What the folded filters depend on.
  struct Origin {
    const ParameterSet* parameters = nullptr;
    std::uint64_t changes = 0;
    const Backend* backend = nullptr;

    bool operator==(const Origin&) const = default;
  };

  // Takes the folds out of the block.
  FoldedFrame(const Graph& graph, Block& forward);
  ~FoldedFrame();
  FoldedFrame(const FoldedFrame&) = delete;
  FoldedFrame& operator=(const FoldedFrame&) = delete;

  // To be run first, on a new frame.
  const Block& folds() const { return folds_; }
  bool only_folds_read(int value) const;

  // An empty frame unless one was left with that origin.
  Frame take(const Origin& origin) const;
  // After a whole run. Unless the frame was taken from here, it is `fresh`.
  void leave(const Origin& origin, Frame frame, bool fresh) const;

 private:
  struct Left {
    Origin origin;
    Frame frame;
  };

  const Graph& graph_;
  Block folds_;
  std::vector<int> fold_inputs_;
  std::vector<int> passing_;  // the values that each run sets
  // Not under a lock, which a fork could leave closed.
  mutable std::atomic<Left*> left_ = nullptr;
};

}  // namespace sampan
