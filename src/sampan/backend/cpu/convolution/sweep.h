#pragma once

#include <array>
#include <vector>

#include "sampan/backend/backend.h"
#include "sampan/backend/cpu/convolution/microkernels.h"

// The addresses that a convolution reads and writes, worked out a box of positions at a time.

namespace sampan::cpu {

// Kernel element k of position p reads the source's pixel first + p * step + k * dilation, which is
// zero outside the source. The result goes to the target's pixel target_first + p * target_step.
struct SweepAxis {
  Index output_size = 1;
  Index source_size = 1;
  Index first = 0;
  Index step = 1;
  Index kernel_size = 1;
  Index dilation = 1;
  Index target_size = 1;
  Index target_first = 0;
  Index target_step = 1;
};

// Over channels-last images. The axes are samples, depth, height and width.
struct Sweep {
  static constexpr int kAxes = 4;

  std::array<SweepAxis, kAxes> axes;
  Index source_channels = 0;
  Index target_channels = 0;

  Index positions() const;
  // Whether it fills flat images from undilated 3 x 3 windows, all of which meet the source.
  bool is_three_by_three() const;
};

// A sweep cut into boxes, each a run of its positions in their natural order.
class Boxes {
 public:
  Boxes(const Sweep& sweep, Index most_positions);

  Index count() const { return count_; }
  Index largest() const { return extent_[0] * extent_[1] * extent_[2] * extent_[3]; }
  // The distance from a position's first kernel element to each of its kernel elements.
  const std::vector<Index>& elements() const { return elements_; }

 private:
  friend class BoxReader;
  using PerAxis = std::array<Index, Sweep::kAxes>;

  Sweep sweep_;
  PerAxis extent_{};
  Index count_ = 1;
  PerAxis source_strides_{};
  // Of what the kernels read: the source or, if any kernel element leaves that, a box's padded
  // copy. A copy leaves out the input pixels between widely dilated kernel elements.
  PerAxis strides_{};
  PerAxis dilations_{};
  Index copy_size_ = 0;
  std::vector<Index> elements_;
};

// One thread's view of one box after another. A box that needs padding is copied with its border,
// which costs little beside the matmuls and spares the kernels all tests for edges.
class BoxReader {
 public:
  BoxReader(const Backend& backend, const Boxes& boxes, const Real* source);

  void load(Index box);

  const Real* image() const { return image_; }
  // For each position, where its first kernel element is in image(), and where its result goes.
  std::span<const Index> positions() const { return {positions_.data(), size_}; }
  const Index* targets() const { return targets_.data(); }

 private:
  using Box = std::array<Range, Sweep::kAxes>;

  void clear_border(const Box& box);
  // Along this axis and the later ones.
  void copy(const Box& box, int axis, const Real* from, Real* to) const;
  void list_positions(const Box& box);

  const Backend& backend_;
  const Boxes& boxes_;
  const Real* source_;
  const Real* image_ = nullptr;
  Array<Real> copy_;
  Array<Index> positions_;
  Array<Index> targets_;
  std::size_t size_ = 0;
  Index loaded_ = -1;
  Index cleared_ = -1;  // the place within its samples of a box whose border is in the copy
};

}  // namespace sampan::cpu
