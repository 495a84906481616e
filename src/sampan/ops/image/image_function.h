#pragma once

#include <memory>
#include <string_view>

#include "sampan/graph/op.h"

// The op behind every function that takes channels-first images one at a time.

namespace sampan::ops {

// The shape of the image in a row: [channels][height][width].
struct Planes {
  Index channels = 1;
  Index height = 1;
  Index width = 1;

  Index pixels() const { return height * width; }
  // Throws MemoryError if it overflows.
  Index size() const { return checked_product(channels, checked_product(height, width)); }
};

// `declared`, or if the input's width changes with the batch, its channels and the batch's extent.
Planes batch_planes(const Call& call, int input, const Planes& declared);
// The same, once the input's rows are seen to hold such images.
Planes checked_planes(const Call& call, int input, const Planes& declared);

// One image at work. Input 1 of the call is the guide: a further input with a row for each image.
struct ImageCall {
  const Call& call;
  Index row = 0;
  Planes in;
  Planes out;
  const Real* x = nullptr;      // in the backward pass, only if the function asks for it
  const Real* guide = nullptr;  // optional
};

struct ImageTraits {
  std::string_view name;
  bool gradient_reads_image = false;
  // The width that the guide must have. It gets no gradient.
  Index guide_width = 0;
  // The output's size is the same for inputs of any extent.
  bool fixed_size = false;
  // An image becomes a sequence of `height` rows of `width` numbers, in one channel.
  bool gives_sequence = false;
  // The result may be written over the image, and its gradient over the result's.
  bool in_place = false;
  // The work for one number, where a copy is 1.
  Index effort = 1;
};

// Immutable, and shared by threads.
class ImageFunction {
 public:
  explicit ImageFunction(const ImageTraits& traits) : traits_(traits) {}
  virtual ~ImageFunction() = default;

  const ImageTraits& traits() const { return traits_; }

  virtual OpAttributes attributes() const { return {}; }
  // By default the input's. `reference` is the shape of the reference input, or else `in`.
  virtual Planes output(const Planes& in, const Planes& /*reference*/) const { return in; }
  // Throws if a batch's shapes do not suit the function.
  virtual void check(const Call& /*call*/, const Planes& /*in*/, const Planes& /*out*/) const {}
  // Both set every number of their results.
  virtual void forward(const ImageCall& image, Real* y) const = 0;
  virtual void backward(const ImageCall& image, const Real* dy, Real* dx) const = 0;

 private:
  ImageTraits traits_;
};

// Rows of images, and their shape unless the batch brings its own.
struct Images {
  Var rows;
  Planes declared;
};

// Only the shape of `reference` is read.
Var apply_to_images(std::shared_ptr<const ImageFunction> function, const Images& images,
                    Var guide = {}, const Images& reference = {});

}  // namespace sampan::ops
