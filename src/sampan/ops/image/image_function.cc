#include "sampan/ops/image/image_function.h"

#include "sampan/base/error.h"

namespace sampan::ops {
namespace {

// The inputs of both ops. Only the gradient has the last.
enum Input : char { kImages, kGuide, kReference, kResultGradient };

bool varies(const Call& call, int input) {
  return call.context->graph->type(call.node->inputs[input]).width == kVaries;
}

// Each row of `images` becomes a sequence of `length` rows.
StructurePtr one_level_deeper(const Structure& images, Index length) {
  checked_product(images.rows(), length);
  std::vector<Index> starts(images.rows() + 1);
  for (Index r = 0; r <= images.rows(); ++r) starts[r] = r * length;
  if (images.level() == 0) return Structure::sequences(std::move(starts), images.origins());
  return Structure::nested(images.starts(), std::move(starts), images.origins());
}

struct Setup {
  std::shared_ptr<const ImageFunction> function;
  Planes declared;
  Planes declared_reference;

  const ImageTraits& traits() const { return function->traits(); }
  Split split() const { return traits().gives_sequence ? Split::kSamples : Split::kRows; }

  ImageCall shapes(const Call& call) const {
    const Planes in = batch_planes(call, kImages, declared);
    const Planes reference =
        call.has(kReference) ? batch_planes(call, kReference, declared_reference) : in;
    return {call, 0, in, function->output(in, reference)};
  }

  // Calls each(image, the first row of its result).
  void for_each_image(const Call& call, Range range, bool with_data,
                      FunctionRef<void(const ImageCall&, Index)> each) const {
    const Value& x = call.in(kImages);
    const Range rows = split() == Split::kRows ? range : x.structure->rows_of(range);
    ImageCall image = shapes(call);
    for (image.row = rows.begin; image.row < rows.end; ++image.row) {
      image.x = with_data ? x.row(image.row) : nullptr;
      image.guide = call.optional_row(kGuide, image.row);
      each(image, image.row * (traits().gives_sequence ? image.out.height : 1));
    }
  }
};

class ImageGradientOp final : public RangeOp {
 public:
  explicit ImageGradientOp(const Setup& setup)
      : RangeOp("image_gradient", setup.split(),
                {.shape_only = input_bit(kReference) |
                               (setup.traits().gradient_reads_image ? 0 : input_bit(kImages)),
                 .host_memory = true}),
        setup_(setup) {}

  void shape(Call& call) const override { call.out() = call.in(kImages).dense_like(); }

  void run(const Call& call, Range range) const override {
    setup_.for_each_image(call, range, reads_data(kImages), [&](const ImageCall& image, Index row) {
      setup_.function->backward(image, call.in(kResultGradient).row(row),
                                call.out().row(image.row));
    });
  }

  bool may_overwrite(int /*output*/, int input) const override {
    return setup_.traits().in_place && input == kResultGradient;
  }

 private:
  Index effort() const override { return setup_.traits().effort; }

  Setup setup_;
};

class ImageOp final : public RangeOp {
 public:
  explicit ImageOp(const Setup& setup)
      : RangeOp(setup.traits().name, setup.split(),
                {.shape_only = input_bit(kReference), .host_memory = true}),
        setup_(setup) {}

  void shape(Call& call) const override {
    const Value& x = call.in(kImages);
    checked_planes(call, kImages, setup_.declared);
    if (call.has(kReference)) checked_planes(call, kReference, setup_.declared_reference);
    if (call.has(kGuide)) {
      call.check_aligned(kImages, kGuide);
      call.check_width(kGuide, setup_.traits().guide_width);
    }
    const ImageCall shapes = setup_.shapes(call);
    const Planes& out = shapes.out;
    setup_.function->check(call, shapes.in, out);
    if (setup_.traits().gives_sequence) {
      call.out() = Value::dense(one_level_deeper(*x.structure, out.height), out.width);
      return;
    }
    call.out() = Value::dense(x.structure, out.size());
    if (call.context->graph->type(call.node->outputs[0]).width == kVaries) {
      call.out().dims = {out.channels, 1, out.height, out.width};
    }
  }

  void run(const Call& call, Range range) const override {
    setup_.for_each_image(call, range, true, [&](const ImageCall& image, Index row) {
      setup_.function->forward(image, call.out().row(row));
    });
  }

  void gradient(Backward& backward) const override {
    const Var x = backward.in(kImages);
    backward.add(kImages,
                 emit(std::make_unique<ImageGradientOp>(setup_),
                      {x, backward.in(kGuide), backward.in(kReference), backward.d(0)}, x.type()));
  }

  bool may_overwrite(int /*output*/, int input) const override {
    return setup_.traits().in_place && input == kImages;
  }
  OpAttributes attributes() const override {
    const Planes& in = setup_.declared;
    const Planes out = setup_.function->output(in, setup_.declared_reference);
    OpAttributes all = setup_.function->attributes();
    all["image"] = Dims{in.channels, in.height, in.width};
    all["result"] = Dims{out.channels, out.height, out.width};
    return all;
  }

 private:
  Index effort() const override { return setup_.traits().effort; }

  Setup setup_;
};

}  // namespace

Planes batch_planes(const Call& call, int input, const Planes& declared) {
  const Dims& dims = call.in(input).dims;
  if (dims.empty() || !varies(call, input)) return declared;
  return {declared.channels, dims[2], dims[3]};
}

Planes checked_planes(const Call& call, int input, const Planes& declared) {
  const Planes planes = batch_planes(call, input, declared);
  const Index width = call.in(input).width;
  if (planes.size() == width) return planes;
  const std::string message =
      text(call.title(), " needs ", planes.channels, " channels of ", planes.height, " x ",
           planes.width, " pixels, but ", call.source(input), " gives rows of ", width, " numbers");
  if (varies(call, input)) throw DataError(message);
  throw ModelError(message);
}

Var apply_to_images(std::shared_ptr<const ImageFunction> function, const Images& images, Var guide,
                    const Images& reference) {
  const Var x = images.rows;
  const ImageTraits& traits = function->traits();
  const Planes out =
      function->output(images.declared, reference.rows ? reference.declared : images.declared);
  const bool any_varies =
      x.width() == kVaries || (reference.rows && reference.rows.width() == kVaries);
  const Type type = traits.gives_sequence
                        ? restructured(x, x.level() + 1, out.width)
                        : rows_like(x, any_varies && !traits.fixed_size ? kVaries : out.size());
  const Setup setup{std::move(function), images.declared, reference.declared};
  const Var y = emit(std::make_unique<ImageOp>(setup), {x, guide, reference.rows}, type);
  const bool gives_images = !traits.gives_sequence && type.width != kVaries;
  return gives_images ? y.with_dims({out.channels, out.height, out.width}) : y;
}

}  // namespace sampan::ops
