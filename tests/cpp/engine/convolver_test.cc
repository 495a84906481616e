// The three products of a convolution against their definition.

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>

#include "sampan/backend/convolution.h"
#include "sampan/backend/cpu/convolution/microkernels.h"
#include "sampan/backend/cpu/convolution/winograd.h"
#include "sampan/backend/pack_cache.h"
#include "sampan/base/error.h"
#include "sampan/base/thread_pool.h"

namespace sampan::test {
namespace {

using Numbers = std::vector<Real>;

class Dice {
 public:
  Index roll(Index low, Index high) {
    state_ = (state_ * 6364136223846793005U) + 1442695040888963407U;
    return low + static_cast<Index>((state_ >> 33) % (high - low + 1));
  }

  // Small whole numbers, whose sums are exact in any order.
  Numbers numbers(Index size) {
    Numbers result(size);
    for (Real& number : result) number = static_cast<Real>(roll(-3, 3));
    return result;
  }

 private:
  std::uint64_t state_ = 1;
};

WindowAxis axis_of(Index cells, Index size, Index stride, Index padding, Index dilation = 1) {
  WindowAxis axis{size, stride, padding, dilation};
  axis.input_size = std::max(cells, axis.span() - (2 * padding));
  axis.output_size = ((axis.input_size + (2 * padding) - axis.span()) / stride) + 1;
  return axis;
}

struct Results {
  Numbers y;
  Numbers dx;
  Numbers d_weights;
};

// The cell that a tap reads at a position, or -1 for padding.
Index cell_of(const Window& window, Index position, Index tap) {
  Index cell = 0;
  Index stride = 1;
  for (auto axis = window.rbegin(); axis != window.rend(); ++axis) {
    const Index at = (position % axis->output_size * axis->stride) - axis->padding +
                     (tap % axis->kernel_size * axis->dilation);
    if (at < 0 || at >= axis->input_size) return -1;
    cell += at * stride;
    stride *= axis->input_size;
    position /= axis->output_size;
    tap /= axis->kernel_size;
  }
  return cell;
}

Results by_definition(const ConvolutionShape& shape, const Numbers& x, const Numbers& weights,
                      const Numbers& bias, const Numbers& dy) {
  Results results{Numbers(dy.size()), Numbers(x.size()), Numbers(weights.size())};
  for (Index i = 0; i < std::ssize(dy); ++i) results.y[i] = bias[i % shape.filters];
  for (Index i = 0; i < std::ssize(x); ++i) results.dx[i] = bias[i % shape.channels];
  const Index positions = volume(shape.window, &WindowAxis::output_size);
  const Index cells = volume(shape.window, &WindowAxis::input_size);
  const Index taps = volume(shape.window, &WindowAxis::kernel_size);
  const Index channels = shape.channels / shape.groups;
  for (Index pixel = 0; pixel < shape.samples * positions; ++pixel) {
    for (Index tap = 0; tap < taps; ++tap) {
      const Index cell = cell_of(shape.window, pixel % positions, tap);
      for (Index f = 0; f < shape.filters && cell >= 0; ++f) {
        const Index out = (pixel * shape.filters) + f;
        const Index first = (((pixel / positions * cells) + cell) * shape.channels) +
                            (f / (shape.filters / shape.groups) * channels);
        for (Index c = 0; c < channels; ++c) {
          const Index weight = (((f * channels) + c) * taps) + tap;
          results.y[out] += x[first + c] * weights[weight];
          results.dx[first + c] += dy[out] * weights[weight];
          results.d_weights[weight] += dy[out] * x[first + c];
        }
      }
    }
  }
  return results;
}

Numbers after_relu(Numbers numbers) {
  for (Real& number : numbers) number = std::max<Real>(number, 0);
  return numbers;
}

// Only Winograd's method rounds sums of whole numbers.
bool agree(const Numbers& found, const Numbers& expected, bool rounds) {
  Real largest = 0;
  for (const Real number : expected) largest = std::max(largest, std::abs(number));
  const Real tolerance = rounds ? static_cast<Real>(1e-5) * largest : 0;
  return std::equal(found.begin(), found.end(), expected.begin(), expected.end(),
                    [&](Real a, Real b) { return std::abs(a - b) <= tolerance; });
}

// Takes one sample at a time, in two parts if there are that many. All arrays have rows.
void run_by_chunks(ChunkKernel& kernel, Index samples, const std::vector<const Numbers*>& inputs,
                   Numbers* output) {
  const Index parts = std::min<Index>(samples, 2);
  Numbers scratch(kernel.scratch_size());
  kernel.begin(parts);
  for (Index sample = 0; sample < samples; ++sample) {
    const auto row = [&](auto* all) { return all->data() + (std::ssize(*all) / samples * sample); };
    std::vector<const Real*> in(inputs.size());
    std::ranges::transform(inputs, in.begin(), row);
    Real* const out = output != nullptr ? row(output) : nullptr;
    kernel.run({1, in.data(), &out, scratch.data(), sample % parts, sample < parts});
  }
  kernel.finish();
}

void check(const ConvolutionShape& shape, Dice& dice) {
  const Window& window = shape.window;
  const Numbers x =
      dice.numbers(shape.samples * volume(window, &WindowAxis::input_size) * shape.channels);
  const Numbers dy =
      dice.numbers(shape.samples * volume(window, &WindowAxis::output_size) * shape.filters);
  const Numbers weights = dice.numbers(shape.filters * shape.channels / shape.groups *
                                       volume(window, &WindowAxis::kernel_size));
  const Numbers bias = dice.numbers(std::max(shape.channels, shape.filters));
  const Results expected = by_definition(shape, x, weights, bias, dy);
  PackCache cache;
  int threads = 0;
  for (const cpu::CpuBackend* backend : cpu::cpu_backends()) {
    set_thread_count(threads = (threads + 3) % 5);
    INFO(text(backend->name, " on ", threads, " threads"));
    Results found{dy, x, weights};
    backend->convolution->convolve(shape, x.data(), {weights.data(), &cache}, {bias.data()},
                                   found.y.data());
    backend->convolution->convolve_transposed(shape, dy.data(), {weights.data(), &cache},
                                              {bias.data()}, found.dx.data());
    backend->convolution->filter_gradient(shape, x.data(), dy.data(), found.d_weights.data());
    const bool rounds = cpu::winograd::suits(*backend, shape);
    CHECK(agree(found.y, expected.y, rounds));
    CHECK(agree(found.dx, expected.dx, rounds));
    CHECK(agree(found.d_weights, expected.d_weights, rounds));
    backend->convolution->convolve(shape, x.data(), {weights.data(), &cache}, {bias.data(), true},
                                   found.y.data());
    CHECK(agree(found.y, after_relu(expected.y), rounds));
    backend->convolution->convolve_transposed(shape, dy.data(), {weights.data(), &cache},
                                              {bias.data(), true}, found.dx.data());
    CHECK(agree(found.dx, after_relu(expected.dx), rounds));
    if (shape.samples == 0) continue;
    found = {dy, x, weights};
    const auto chunks = [&](bool transposed) {
      return backend->convolution->convolve_chunks(shape, transposed, {weights.data(), &cache},
                                                   {bias.data()});
    };
    run_by_chunks(*chunks(false), shape.samples, {&x}, &found.y);
    run_by_chunks(*chunks(true), shape.samples, {&dy}, &found.dx);
    run_by_chunks(*backend->convolution->filter_gradient_chunks(shape, found.d_weights.data()),
                  shape.samples, {&x, &dy}, nullptr);
    CHECK(agree(found.y, expected.y, rounds));
    CHECK(agree(found.dx, expected.dx, rounds));
    CHECK(agree(found.d_weights, expected.d_weights, rounds));
  }
  set_thread_count(0);
}

TEST_CASE("convolutions of random shapes follow the definition") {
  Dice dice;
  for (int round = 0; round < 150; ++round) {
    INFO("round ", round);
    ConvolutionShape shape{.samples = dice.roll(0, 3),
                           .groups = round % 2 == 0 ? 1 : dice.roll(2, 5)};
    const bool depthwise = round % 6 == 1;
    shape.channels = shape.groups * (depthwise ? 1 : dice.roll(1, 4));
    shape.filters = shape.groups * (depthwise ? 1 : dice.roll(1, 18 / shape.groups));
    for (int i = round % 10 == 0 ? 0 : 1; i < 3; ++i) {
      const std::array<Index, 5> drawn{dice.roll(1, 7), dice.roll(1, 3), dice.roll(1, 4),
                                       dice.roll(0, 3), dice.roll(1, 3)};
      shape.window[i] = axis_of(drawn[0], drawn[1], drawn[2], drawn[3], drawn[4]);
    }
    check(shape, dice);
  }
}

TEST_CASE("convolutions that are cut into boxes and panels follow the definition") {
  Dice dice;
  const auto flat = [](WindowAxis height, WindowAxis width) { return Window{{{}, height, width}}; };
  const auto square = [&](Index side, Index size, Index stride) {
    return flat(axis_of(side, size, stride, size / 2), axis_of(side, size, stride, size / 2));
  };
  const std::vector<ConvolutionShape> shapes{
      {flat(axis_of(2, 2, 1, 1), axis_of(3301, 5, 3, 2)), 2, 1, 5},  // boxes inside a line
      {square(37, 3, 1), 2, 3, 16},                                  // boxes of lines
      {square(3, 3, 1), 131, 32, 32, 32},                            // boxes of samples
      {square(23, 3, 2), 2, 64, 64, 64},
      {square(4, 3, 1), 1, 64, 200},  // threads share the panels
      {square(5, 3, 2), 3, 64, 80, 2},
      {flat(axis_of(50, 3, 1, 30, 30), axis_of(45, 3, 2, 1 << 30, 1 << 30)), 2, 2, 3},  // far taps
      {square(9, 1, 1), 3, 35, 70},
      {square(19, 1, 2), 4, 32, 9},
      {square(19, 1, 1), 3, 16, 32},  // few channels
      {square(7, 1, 1), 3, 5, 112},
      {square(11, 1, 1), 3, 80, 23},
      {square(15, 3, 1), 3, 16, 16},  // Winograd's method with channels that fill one vector
      {square(15, 3, 1), 3, 8, 8},
      {square(13, 3, 2), 3, 16, 16},  // filters that fill one vector
      {square(9, 5, 1), 2, 10, 32, 2},
      {square(9, 2, 1), 2, 1, 16},
  };
  for (Index i = 0; i < std::ssize(shapes); ++i) {
    INFO("shape ", i);
    check(shapes[i], dice);
  }
}

TEST_CASE("Winograd's method follows the definition, whatever the edges and the channels") {
  Dice dice;
  for (int round = 0; round < 16; ++round) {
    INFO("round ", round);
    ConvolutionShape shape{.samples = dice.roll(1, 5)};
    shape.channels = dice.roll(8, 21);
    shape.filters = dice.roll(8, 21);
    if (round < 2) (round == 0 ? shape.channels : shape.filters) = 131;
    for (int i = 1; i < 3; ++i) {
      const Index cells = dice.roll(9, 14);
      shape.window[i] = axis_of(cells, 3, 1, round == 2 ? 7 : dice.roll(0, 3));
    }
    const cpu::CpuBackend& best = *cpu::cpu_backends().front();
    CHECK(cpu::winograd::suits(best, shape) == (best.micro.convolution->winograd != nullptr));
    check(shape, dice);
  }
}

TEST_CASE("depthwise 3 x 3 convolutions follow the definition at every edge") {
  Dice dice;
  for (int round = 0; round < 60; ++round) {
    INFO("round ", round);
    const Index channels = dice.roll(2, 37);
    ConvolutionShape shape{{}, dice.roll(1, 3), channels, channels, channels};
    for (int i = 1; i < 3; ++i) {
      const std::array<Index, 3> drawn{dice.roll(1, 8), dice.roll(1, 3), dice.roll(0, 3)};
      shape.window[i] = axis_of(drawn[0], 3, drawn[1], drawn[2]);
    }
    check(shape, dice);
  }
}

}  // namespace
}  // namespace sampan::test
