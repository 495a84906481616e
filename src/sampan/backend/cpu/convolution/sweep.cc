#include "sampan/backend/cpu/convolution/sweep.h"

#include <algorithm>
#include <utility>

#include "sampan/backend/rows.h"

namespace sampan::cpu {
namespace {

constexpr int kLast = Sweep::kAxes - 1;
constexpr Index kLineItems = 64 / sizeof(Real);

// The input pixels from the first to the last that one kernel element reads at this many
// neighbouring positions.
Index run_of(const SweepAxis& axis, Index positions) { return ((positions - 1) * axis.step) + 1; }

// The same for all kernel elements.
Range reach_of(const SweepAxis& axis, Range positions) {
  const Index first = axis.first + (positions.begin * axis.step);
  return {first, first + run_of(axis, positions.size()) + ((axis.kernel_size - 1) * axis.dilation)};
}

bool leaves_source(const SweepAxis& axis, Range positions) {
  const Range inputs = reach_of(axis, positions);
  return inputs.begin < 0 || inputs.end > axis.source_size;
}

// Pixels that are an even number of cache lines apart would crowd into a few of the cache's sets.
Index spread_out(Index channels) {
  return channels % (2 * kLineItems) == 0 ? channels + kLineItems : channels;
}

}  // namespace

Index Sweep::positions() const {
  return axes[0].output_size * axes[1].output_size * axes[2].output_size * axes[3].output_size;
}

bool Sweep::is_three_by_three() const {
  const auto fits = [](const SweepAxis& axis, Index kernel_size) {
    return axis.kernel_size == kernel_size && axis.dilation == 1 && axis.target_step == 1 &&
           axis.target_size == axis.output_size && axis.first <= 0 && axis.first > -kernel_size &&
           axis.first + ((axis.output_size - 1) * axis.step) < axis.source_size;
  };
  return fits(axes[1], 1) && axes[1].source_size == 1 && fits(axes[2], 3) && fits(axes[3], 3);
}

Boxes::Boxes(const Sweep& sweep, Index most_positions) : sweep_(sweep), elements_{0} {
  const auto& axes = sweep.axes;
  const bool copies = std::any_of(axes.begin(), axes.end(), [](const SweepAxis& axis) {
    return leaves_source(axis, {0, axis.output_size});
  });
  Index source_stride = sweep.source_channels;
  Index stride = spread_out(sweep.source_channels);
  Index room = most_positions;
  for (int i = kLast; i >= 0; --i) {
    const SweepAxis& axis = axes[i];
    const Index parts = divide_up(axis.output_size, room);
    extent_[i] = divide_up(axis.output_size, parts);
    count_ *= divide_up(axis.output_size, extent_[i]);
    room = parts > 1 ? 1 : room / extent_[i];
    source_strides_[i] = source_stride;
    source_stride *= axis.source_size;
    strides_[i] = source_strides_[i];
    dilations_[i] = axis.dilation;
    if (!copies) continue;
    strides_[i] = stride;
    dilations_[i] = std::min(axis.dilation, run_of(axis, extent_[i]));
    stride = checked_product(stride,
                             run_of(axis, extent_[i]) + ((axis.kernel_size - 1) * dilations_[i]));
  }
  copy_size_ = copies ? stride : 0;
  for (int i = 0; i < Sweep::kAxes; ++i) {
    std::vector<Index> finer;
    for (const Index element : elements_) {
      for (Index k = 0; k < axes[i].kernel_size; ++k) {
        finer.push_back(element + (k * dilations_[i] * strides_[i]));
      }
    }
    elements_ = std::move(finer);
  }
}

BoxReader::BoxReader(const Backend& backend, const Boxes& boxes, const Real* source)
    : backend_(backend),
      boxes_(boxes),
      source_(source),
      positions_(boxes.largest()),
      targets_(boxes.largest()) {
  if (boxes.copy_size_ > 0) copy_ = Array<Real>(boxes.copy_size_);
}

void BoxReader::load(Index box) {
  if (box == loaded_) return;
  loaded_ = box;
  const auto& axes = boxes_.sweep_.axes;
  Box ranges;
  image_ = copy_.allocated() ? copy_.data() : source_;
  for (int i = kLast; i >= 0; --i) {
    const Index extent = boxes_.extent_[i];
    const Index parts = divide_up(axes[i].output_size, extent);
    const Index first = box % parts * extent;
    box /= parts;
    ranges[i] = {first, std::min(axes[i].output_size, first + extent)};
    if (!copy_.allocated()) image_ += (axes[i].first + (first * axes[i].step)) * boxes_.strides_[i];
  }
  if (copy_.allocated()) {
    clear_border(ranges);
    copy(ranges, 0, source_, copy_.data());
  }
  list_positions(ranges);
}

void BoxReader::clear_border(const Box& box) {
  const auto& axes = boxes_.sweep_.axes;
  const Index place = loaded_ % (boxes_.count_ / divide_up(axes[0].output_size, boxes_.extent_[0]));
  if (std::exchange(cleared_, place) == place) return;
  bool bordered = false;
  for (int i = 0; i < Sweep::kAxes; ++i) bordered |= leaves_source(axes[i], box[i]);
  if (bordered) std::fill(copy_.begin(), copy_.end(), 0);
}

void BoxReader::copy(const Box& box, int axis, const Real* from, Real* to) const {
  const SweepAxis& along = boxes_.sweep_.axes[axis];
  const Index from_stride = boxes_.source_strides_[axis];
  const Index to_stride = boxes_.strides_[axis];
  const Range reach = reach_of(along, box[axis]);
  const bool apart = boxes_.dilations_[axis] < along.dilation;
  const Index length = apart ? run_of(along, box[axis].size()) : reach.size();
  for (Index piece = 0; piece < (apart ? along.kernel_size : 1); ++piece) {
    const Index first = reach.begin + (piece * along.dilation);
    const Range inputs{std::max<Index>(first, 0), std::min(first + length, along.source_size)};
    if (inputs.empty()) continue;
    const Real* in = from + (inputs.begin * from_stride);
    Real* out = to + (((piece * boxes_.dilations_[axis]) + inputs.begin - first) * to_stride);
    if (axis < kLast) {
      for (Index i = 0; i < inputs.size(); ++i) {
        copy(box, axis + 1, in + (i * from_stride), out + (i * to_stride));
      }
    } else if (from_stride == to_stride) {
      std::copy_n(in, inputs.size() * from_stride, out);
    } else {
      backend_.rows->copy({in, from_stride}, inputs.size(), from_stride, {out, to_stride});
    }
  }
}

void BoxReader::list_positions(const Box& box) {
  const auto& axes = boxes_.sweep_.axes;
  Boxes::PerAxis read{};
  Boxes::PerAxis write{};
  Index corner = 0;
  Index stride = boxes_.sweep_.target_channels;
  for (int i = kLast; i >= 0; --i) {
    const bool moves = box[i].size() > 1;  // a step that is never taken may be too large to scale
    read[i] = moves ? axes[i].step * boxes_.strides_[i] : 0;
    write[i] = moves ? axes[i].target_step * stride : 0;
    corner += (axes[i].target_first + (box[i].begin * axes[i].target_step)) * stride;
    stride *= axes[i].target_size;
  }
  Index* position = positions_.data();
  Index* target = targets_.data();
  const Index width = box[kLast].size();
  for (Index n = 0; n < box[0].size(); ++n) {
    for (Index z = 0; z < box[1].size(); ++z) {
      for (Index y = 0; y < box[2].size(); ++y) {
        const Index from = (n * read[0]) + (z * read[1]) + (y * read[2]);
        const Index to = corner + (n * write[0]) + (z * write[1]) + (y * write[2]);
        for (Index x = 0; x < width; ++x) {
          *position++ = from + (x * read[kLast]);
          *target++ = to + (x * write[kLast]);
        }
      }
    }
  }
  size_ = position - positions_.data();
}

}  // namespace sampan::cpu
