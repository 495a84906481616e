#include "sampan/ops/image/rearrange.h"

#include <algorithm>
#include <optional>

#include "sampan/backend/matmul.h"
#include "sampan/base/error.h"

namespace sampan::ops {
namespace {

// y[to + r * to_step + c] = x[from + r * row_step + c * column_step]
struct Move {
  Index from = 0;
  Index to = 0;
  Index rows = 0;
  Index columns = 0;
  Index row_step = 0;
  Index column_step = 1;
  Index to_step = 0;
  // Other moves may read the same numbers, so its gradient is added.
  bool shared = false;
};

using Mover = FunctionRef<void(const Move&)>;

// The result is zero where no move writes.
class IndexMap : public ImageFunction {
 public:
  using ImageFunction::ImageFunction;

  void forward(const ImageCall& image, Real* y) const final {
    const Backend& backend = image.call.backend();
    std::fill_n(y, image.out.size(), 0);
    moves(image.in, image.out, [&](const Move& move) {
      const Real* from = image.x + move.from;
      Real* to = y + move.to;
      if (transposes(move)) {
        backend.matmul->transpose({from, move.column_step}, move.columns, move.rows,
                                  {to, move.to_step});
        return;
      }
      for (Index r = 0; r < move.rows; ++r) {
        for (Index c = 0; c < move.columns; ++c) {
          to[(r * move.to_step) + c] = from[(r * move.row_step) + (c * move.column_step)];
        }
      }
    });
  }

  void backward(const ImageCall& image, const Real* dy, Real* dx) const final {
    const Backend& backend = image.call.backend();
    std::fill_n(dx, image.in.size(), 0);
    moves(image.in, image.out, [&](const Move& move) {
      Real* from = dx + move.from;
      const Real* to = dy + move.to;
      if (transposes(move)) {
        backend.matmul->transpose({to, move.to_step}, move.rows, move.columns,
                                  {from, move.column_step});
        return;
      }
      for (Index r = 0; r < move.rows; ++r) {
        for (Index c = 0; c < move.columns; ++c) {
          from[(r * move.row_step) + (c * move.column_step)] += to[(r * move.to_step) + c];
        }
      }
    });
  }

 protected:
  virtual void moves(const Planes& in, const Planes& out, Mover mover) const = 0;

 private:
  static bool transposes(const Move& move) {
    return !move.shared && move.row_step == 1 && move.column_step > 1;
  }
};

Index place_of(const Planes& planes, const Corner& corner) {
  return (((corner[0] * planes.height) + corner[1]) * planes.width) + corner[2];
}

void move_box(const Planes& box, const Planes& in, const Corner& from, const Planes& out,
              const Corner& to, Mover mover) {
  for (Index c = 0; c < box.channels; ++c) {
    mover({place_of(in, from) + (c * in.pixels()), place_of(out, to) + (c * out.pixels()),
           box.height, box.width, in.width, 1, out.width});
  }
}

class Pad final : public IndexMap {
 public:
  Pad(const Corner& before, const Corner& after)
      : IndexMap({.name = "pad"}), before_(before), after_(after) {}

  Planes output(const Planes& in, const Planes& /*reference*/) const override {
    return {in.channels + before_[0] + after_[0], in.height + before_[1] + after_[1],
            in.width + before_[2] + after_[2]};
  }
  OpAttributes attributes() const override {
    return {{"before", Dims(before_.begin(), before_.end())}};
  }

 private:
  void moves(const Planes& in, const Planes& out, Mover mover) const override {
    move_box(in, in, {}, out, before_, mover);
  }

  Corner before_;
  Corner after_;
};

class Crop final : public IndexMap {
 public:
  // Without a shape, the reference gives it.
  Crop(int first_axis, const Corner& offset, std::optional<Planes> shape)
      : IndexMap({.name = "crop", .fixed_size = shape && first_axis <= 1}),
        first_axis_(first_axis),
        offset_(offset),
        shape_(shape) {}

  Planes output(const Planes& in, const Planes& reference) const override {
    const Planes target = shape_.value_or(reference);
    return {(first_axis_ <= 0 ? target : in).channels, (first_axis_ <= 1 ? target : in).height,
            target.width};
  }

  void check(const Call& call, const Planes& in, const Planes& out) const override {
    if (offset_[0] + out.channels <= in.channels && offset_[1] + out.height <= in.height &&
        offset_[2] + out.width <= in.width) {
      return;
    }
    throw DataError(text(call.title(), " takes ", out.channels, " x ", out.height, " x ", out.width,
                         " numbers from the offset (", offset_[0], ", ", offset_[1], ", ",
                         offset_[2], "), but the images of ", call.source(0), " are only ",
                         in.channels, " x ", in.height, " x ", in.width));
  }
  OpAttributes attributes() const override {
    return {{"offset", Dims(offset_.begin(), offset_.end())}};
  }

 private:
  void moves(const Planes& in, const Planes& out, Mover mover) const override {
    move_box(out, in, offset_, out, {}, mover);
  }

  int first_axis_;
  Corner offset_;
  std::optional<Planes> shape_;
};

class SliceChannels final : public IndexMap {
 public:
  explicit SliceChannels(std::vector<Range> runs)
      : IndexMap({.name = "slice_channels"}), runs_(std::move(runs)) {}

  Planes output(const Planes& in, const Planes& /*reference*/) const override {
    Index channels = 0;
    for (const Range& run : runs_) channels += run.size();
    return {channels, in.height, in.width};
  }
  OpAttributes attributes() const override {
    std::vector<Index> bounds;
    for (const Range& run : runs_) bounds.insert(bounds.end(), {run.begin, run.end});
    return {{"bounds", bounds}};
  }

 private:
  void moves(const Planes& in, const Planes& /*out*/, Mover mover) const override {
    Index to = 0;
    for (const Range& run : runs_) {
      mover({run.begin * in.pixels(), to, 1, run.size() * in.pixels()});
      to += run.size() * in.pixels();
    }
  }

  std::vector<Range> runs_;
};

class Rotate final : public IndexMap {
 public:
  Rotate() : IndexMap({.name = "rotate"}) {}

  Planes output(const Planes& in, const Planes& /*reference*/) const override {
    return {in.channels, in.width, in.height};
  }

 private:
  void moves(const Planes& in, const Planes& /*out*/, Mover mover) const override {
    for (Index c = 0; c < in.channels; ++c) {
      mover({place_of(in, {c, in.height - 1, 0}), c * in.pixels(), in.width, in.height, 1,
             -in.width, in.height});
    }
  }
};

Index patch_count(const PatchAxis& axis, Index length) {
  return divide_up(std::max<Index>(length + (2 * axis.padding) - axis.block, 0), axis.stride) + 1;
}

// The part of a patch that lies in the image, and where the patch starts there.
struct Overlap {
  Overlap(const PatchAxis& axis, Index position, Index length)
      : start((position * axis.stride) - axis.padding),
        inside{std::max<Index>(-start, 0), std::min(axis.block, length - start)} {}

  Index start;
  Range inside;
};

class Patches final : public IndexMap {
 public:
  Patches(const PatchAxis& down, const PatchAxis& across)
      : IndexMap({.name = "image_patches", .gives_sequence = true}), down_(down), across_(across) {}

  Planes output(const Planes& in, const Planes& /*reference*/) const override {
    return {1, checked_product(patch_count(down_, in.height), patch_count(across_, in.width)),
            patch(in).size()};
  }
  OpAttributes attributes() const override {
    return {{"block", Dims{down_.block, across_.block}},
            {"stride", Dims{down_.stride, across_.stride}},
            {"padding", Dims{down_.padding, across_.padding}}};
  }

 private:
  Planes patch(const Planes& in) const { return {in.channels, down_.block, across_.block}; }

  void moves(const Planes& in, const Planes& out, Mover mover) const override {
    // Speech and text models take whole columns, which is one transposition.
    if (down_.block == in.height && down_.padding == 0 && across_.block == 1 &&
        across_.stride == 1 && across_.padding == 0) {
      mover({0, 0, in.width, out.width, 1, in.width, out.width});
      return;
    }
    const Index per_row = patch_count(across_, in.width);
    for (Index p = 0; p < out.height; ++p) {
      const Overlap y(down_, p / per_row, in.height);
      const Overlap x(across_, p % per_row, in.width);
      if (y.inside.empty() || x.inside.empty()) continue;
      for (Index c = 0; c < in.channels; ++c) {
        mover({place_of(in, {c, y.start + y.inside.begin, x.start + x.inside.begin}),
               (p * out.width) + place_of(patch(in), {c, y.inside.begin, x.inside.begin}),
               y.inside.size(), x.inside.size(), in.width, 1, across_.block, true});
      }
    }
  }

  PatchAxis down_;
  PatchAxis across_;
};

}  // namespace

Var pad_images(const Images& images, const Corner& before, const Corner& after) {
  return apply_to_images(std::make_shared<Pad>(before, after), images);
}

Var crop_images(const Images& images, int first_axis, const Corner& offset, const Images& target) {
  const auto shape = target.rows ? std::nullopt : std::optional(target.declared);
  return apply_to_images(std::make_shared<Crop>(first_axis, offset, shape), images, {}, target);
}

Var slice_channels(const Images& images, std::vector<Range> runs) {
  return apply_to_images(std::make_shared<SliceChannels>(std::move(runs)), images);
}

Var rotate_images(const Images& images) {
  return apply_to_images(std::make_shared<Rotate>(), images);
}

Var image_patches(const Images& images, const PatchAxis& down, const PatchAxis& across) {
  return apply_to_images(std::make_shared<Patches>(down, across), images);
}

}  // namespace sampan::ops
