#include "sampan/ops/sweep.h"

#include <algorithm>

#include "sampan/backend/rows.h"

namespace sampan::ops {
namespace {

constexpr int kLast = Sweep::kAxes - 1;
constexpr Index kLineItems = 64 / sizeof(Real);

bool leaves_source(const SweepAxis& axis) {
  return axis.first < 0 || axis.first + axis.reach(axis.positions) > axis.source_cells;
}

// Pixels that are an even number of cache lines apart would crowd into a few of the cache's sets.
Index spread_out(Index channels) {
  return channels % (2 * kLineItems) == 0 ? channels + kLineItems : channels;
}

}  // namespace

Index Sweep::positions() const {
  return axes[0].positions * axes[1].positions * axes[2].positions * axes[3].positions;
}

Boxes::Boxes(const Sweep& sweep, Index most_positions) : sweep_(sweep), taps_{0} {
  const auto& axes = sweep.axes;
  const bool reads = std::all_of(axes.begin(), axes.end(), [](auto& a) { return a.taps > 0; });
  const bool copies = reads && std::any_of(axes.begin(), axes.end(), leaves_source);
  Index stride = copies ? spread_out(sweep.source_channels) : sweep.source_channels;
  Index room = most_positions;
  for (int i = kLast; i >= 0; --i) {
    const Index parts = divide_up(axes[i].positions, room);
    extent_[i] = divide_up(axes[i].positions, parts);
    count_ *= divide_up(axes[i].positions, extent_[i]);
    room = parts > 1 ? 1 : room / extent_[i];
    strides_[i] = reads ? stride : 0;
    stride = checked_product(stride, copies ? axes[i].reach(extent_[i]) : axes[i].source_cells);
  }
  copy_size_ = copies ? stride : 0;
  for (int i = 0; i < Sweep::kAxes; ++i) {
    std::vector<Index> finer;
    for (const Index tap : taps_) {
      for (Index k = 0; k < axes[i].taps; ++k) {
        finer.push_back(tap + (k * axes[i].tap_step * strides_[i]));
      }
    }
    taps_ = std::move(finer);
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
    const Index parts = divide_up(axes[i].positions, extent);
    const Index first = box % parts * extent;
    box /= parts;
    ranges[i] = {first, std::min(axes[i].positions, first + extent)};
    if (!copy_.allocated()) image_ += (axes[i].first + (first * axes[i].step)) * boxes_.strides_[i];
  }
  if (copy_.allocated()) copy(ranges);
  list_positions(ranges);
}

void BoxReader::copy(const Box& box) {
  const auto& axes = boxes_.sweep_.axes;
  const Boxes::PerAxis& strides = boxes_.strides_;
  const Index channels = boxes_.sweep_.source_channels;
  Box cells;  // of the source
  Real* corner = copy_.data();
  bool bordered = false;
  for (int i = 0; i < Sweep::kAxes; ++i) {
    const Index first = axes[i].first + (box[i].begin * axes[i].step);
    const Index reach = axes[i].reach(box[i].size());
    cells[i] = {std::max<Index>(first, 0), std::min(first + reach, axes[i].source_cells)};
    bordered |= cells[i].size() < reach;
    if (!cells[i].empty()) corner += (cells[i].begin - first) * strides[i];
  }
  const Index place = loaded_ % (boxes_.count_ / divide_up(axes[0].positions, boxes_.extent_[0]));
  if (bordered && place != cleared_) std::fill(copy_.begin(), copy_.end(), 0);
  cleared_ = place;
  if (cells[kLast].empty()) return;
  const Index width = cells[kLast].size();
  for (Index n = 0; n < cells[0].size(); ++n) {
    for (Index z = 0; z < cells[1].size(); ++z) {
      const Index plane = ((cells[0].begin + n) * axes[1].source_cells) + cells[1].begin + z;
      for (Index y = 0; y < cells[2].size(); ++y) {
        const Index line = (plane * axes[2].source_cells) + cells[2].begin + y;
        const Real* from = source_ + (((line * axes[3].source_cells) + cells[3].begin) * channels);
        Real* to = corner + (n * strides[0]) + (z * strides[1]) + (y * strides[2]);
        if (strides[kLast] == channels) {
          std::copy_n(from, width * channels, to);
        } else {
          backend_.rows->copy({from, channels}, width, channels, {to, strides[kLast]});
        }
      }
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
    stride *= axes[i].target_cells;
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

}  // namespace sampan::ops
