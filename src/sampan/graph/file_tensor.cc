#include "sampan/graph/file_tensor.h"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <utility>

#include "sampan/backend/accelerator.h"
#include "sampan/backend/matmul.h"
#include "sampan/base/thread_pool.h"

namespace sampan {
namespace {

// Few enough rows for their transposition to stay in the processor's cache.
constexpr Index kBlockRows = 64;

// No step has a denormal float, since the engine flushes those.
float from_float16(std::uint16_t half) {
  const std::uint32_t rest = half & 0x7fff;
  const std::uint32_t exponent_shift = rest >= 0x7c00 ? 224 : 112;  // infinity and NaN stay so
  const float magnitude = rest < 0x400
                              ? static_cast<float>(rest) * 0x1p-24F
                              : std::bit_cast<float>((rest << 13) + (exponent_shift << 23));
  return rest == half ? magnitude : -magnitude;
}

template <class Stored, class Convert = std::identity>
void read_as(const OpenFile& file, std::size_t start, Range items, Real* out,
             const Convert& convert = {}) {
  start += items.begin * sizeof(Stored);
  if constexpr (std::is_same_v<Stored, Real>) {
    file.read(start, reinterpret_cast<char*>(out), items.size() * sizeof(Real));
  } else {
    std::array<Stored, 4096> block;
    for (Index done = 0; done < items.size(); done += std::ssize(block)) {
      const Index count = std::min(std::ssize(block), items.size() - done);
      file.read(start + (done * sizeof(Stored)), reinterpret_cast<char*>(block.data()),
                count * sizeof(Stored));
      for (Index i = 0; i < count; ++i) out[done + i] = static_cast<Real>(convert(block[i]));
    }
  }
}

}  // namespace

FileTensor::FileTensor(std::shared_ptr<const OpenFile> file, Layout layout)
    : file_(std::move(file)), layout_(layout) {}

const FileTensor* FileTensor::of(const Value& value) {
  return dynamic_cast<const FileTensor*>(value.provider.get());
}

void FileTensor::read(const Index* rows, Index count, Real* out) const {
  const Index width = layout_.width;
  for (Index i = 0; i < count; ++i, out += width) {
    if (rows[i] < 0) {
      std::fill_n(out, width, Real{0});
    } else {
      read_items({rows[i] * width, (rows[i] + 1) * width}, out);
    }
  }
  file_->check_unchanged();
}

Array<Real> FileTensor::all() const {
  const HostScope host;
  const Index width = layout_.width;
  const Array<Real> values(size());
  const auto read_part = [&](Range rows) {
    if (!layout_.transposed) {
      return read_items({rows.begin * width, rows.end * width}, &values[rows.begin * width]);
    }
    const Array<Real> block(kBlockRows * width);
    for (Index first = rows.begin; first < rows.end; first += kBlockRows) {
      const Index last = std::min(first + kBlockRows, rows.end);
      read_items({first * width, last * width}, block.data());
      cpu_backend().matmul->transpose({block.data(), width}, last - first, width,
                                      {&values[first], layout_.rows});
    }
  };
  parallel_ranges(layout_.rows, 4 * width, read_part, kBlockRows);
  file_->check_unchanged();
  return values;
}

void FileTensor::read_items(Range items, Real* out) const {
  const std::size_t start = layout_.start;
  switch (layout_.type) {
    case Type::kFloat16:
      return read_as<std::uint16_t>(*file_, start, items, out, from_float16);
    case Type::kBfloat16:
      return read_as<std::uint16_t>(*file_, start, items, out, scalar::from_bfloat16);
    case Type::kFloat32:
      return read_as<float>(*file_, start, items, out);
    case Type::kFloat64:
      return read_as<double>(*file_, start, items, out);
  }
}

}  // namespace sampan
