// cuDNN serves where it means the same. It cannot round the number of positions up, leave a
// window empty, or give a maximum's gradient to chosen input pixels.

#include "sampan/backend/cuda/kernels/reduce.h"
#include "sampan/backend/cuda/kernels/tables.h"
#include "sampan/backend/cuda/kernels/windows.h"

namespace sampan::cuda {
namespace {

constexpr bool averages(Pool pool) {
  return pool == Pool::kAverage || pool == Pool::kPaddedAverage;
}

// Some input pixels or positions of one image.
struct PixelBox {
  std::array<Range, 3> ranges;

  constexpr Index count() const {
    return (ranges[0].end - ranges[0].begin) * (ranges[1].end - ranges[1].begin) *
           (ranges[2].end - ranges[2].begin);
  }

  // Calls each(point) in their natural order.
  template <class Each>
  SAMPAN_SHARED void visit(const Each& each) const {
    for (Index z = ranges[0].begin; z < ranges[0].end; ++z) {
      for (Index y = ranges[1].begin; y < ranges[1].end; ++y) {
        for (Index x = ranges[2].begin; x < ranges[2].end; ++x) each(Point{z, y, x});
      }
    }
  }
};

// By value: std::clamp takes addresses, which would move a kernel's arguments to local memory.
constexpr Index within(Index x, Index most) {
  if (x < 0) return 0;
  return x < most ? x : most;
}

constexpr Range inputs_under(WindowAxis axis, Index position) {
  const Index first = (position * axis.stride) - axis.padding;
  return {within(first, axis.input_size), within(first + axis.kernel_size, axis.input_size)};
}

constexpr Range positions_over(WindowAxis axis, Index input) {
  const Index reach = input + axis.padding;
  return {reach < axis.kernel_size ? 0 : ((reach - axis.kernel_size) / axis.stride) + 1,
          within((reach / axis.stride) + 1, axis.output_size)};
}

constexpr PixelBox inputs_under(const Window& window, const Point& position) {
  return {{inputs_under(window[0], position[0]), inputs_under(window[1], position[1]),
           inputs_under(window[2], position[2])}};
}

constexpr PixelBox positions_over(const Window& window, const Point& input) {
  return {{positions_over(window[0], input[0]), positions_over(window[1], input[1]),
           positions_over(window[2], input[2])}};
}

constexpr Real divisor_of(const Pooling& p, const PixelBox& inputs) {
  return static_cast<Real>(p.pool == Pool::kAverage ? inputs.count()
                                                    : volume(p.window, &WindowAxis::kernel_size));
}

std::optional<dnn::Pooling> for_dnn(const Pooling& p, Index samples) {
  const auto geometry = describe(p.window, samples, p.channels, p.channels);
  const auto may_be_empty = [](const WindowAxis& axis) { return axis.padding >= axis.kernel_size; };
  if (!geometry || std::any_of(p.window.begin(), p.window.end(), may_be_empty)) return {};
  dnn::Pooling plan{dnn::PoolMode::kMax, geometry->x, geometry->y, geometry->slide};
  if (p.pool == Pool::kAverage) plan.mode = dnn::PoolMode::kAverageWithoutPadding;
  if (p.pool == Pool::kPaddedAverage) plan.mode = dnn::PoolMode::kAverageWithPadding;
  return plan;
}

void pool(Pooling p, Index samples, In x, Out y) {
  if (const auto plan = for_dnn(p, samples); plan && dnn::pooling_forward(*plan, x, y)) return;
  const Index input_size = volume(p.window, &WindowAxis::input_size);
  const Index positions = volume(p.window, &WindowAxis::output_size);
  launch(samples * positions, p.channels, [=] SAMPAN_SHARED(Index pixel, Index c) {
    const In image = x + ((pixel / positions * input_size * p.channels) + c);
    const PixelBox under =
        inputs_under(p.window, point_of(pixel, p.window, &WindowAxis::output_size));
    Real sum = 0;
    Real best = -kInfinity;
    under.visit([&](const Point& input) {
      const Real item = image[number_of(input, p.window, &WindowAxis::input_size) * p.channels];
      sum += item;
      if (scalar::beats(item, best)) best = item;
    });
    Real& result = y[(pixel * p.channels) + c];
    result = 0;
    if (under.count() > 0) result = averages(p.pool) ? sum / divisor_of(p, under) : best;
  });
}

// A thread for each input pixel gathers from the windows over it, so no two write the same number.
void pool_gradient(Pooling p, Index samples, In x, In y, In dy, Out dx) {
  if (averages(p.pool)) {
    if (const auto plan = for_dnn(p, samples); plan && dnn::pooling_backward(*plan, dy, dx)) return;
  }
  const Index input_size = volume(p.window, &WindowAxis::input_size);
  const Index positions = volume(p.window, &WindowAxis::output_size);
  launch(samples * input_size, p.channels, [=] SAMPAN_SHARED(Index pixel, Index c) {
    const Index sample = pixel / input_size;
    const Index own = (pixel * p.channels) + c;
    Real sum = 0;
    positions_over(p.window, point_of(pixel, p.window, &WindowAxis::input_size))
        .visit([&](const Point& position) {
          const Index at =
              (((sample * positions) + number_of(position, p.window, &WindowAxis::output_size)) *
               p.channels) +
              c;
          if (averages(p.pool)) {
            sum += dy[at] / divisor_of(p, inputs_under(p.window, position));
            return;
          }
          bool wins = x[own] == y[at];
          if (wins && p.pool == Pool::kFirstMax) {
            inputs_under(p.window, position).visit([&](const Point& input) {
              const Index other =
                  (sample * input_size) + number_of(input, p.window, &WindowAxis::input_size);
              if (other < pixel && x[(other * p.channels) + c] == y[at]) wins = false;
            });
          }
          if (wins) sum += dy[at];
        });
    dx[own] = sum;
  });
}

}  // namespace

void add_pooling_kernels(Tables& tables) {
  tables.pooling = {Entry<pool>(), Entry<pool_gradient>()};
}

}  // namespace sampan::cuda
