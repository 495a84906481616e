#pragma once

#include <cstdint>
#include <memory>

#include "sampan/base/file.h"
#include "sampan/graph/value.h"

namespace sampan {

// A parameter's values as they lie in an open file, little-endian and row after row. Nothing that
// is read is kept. A read throws FormatError if the file has been written since it was opened.
class FileTensor final : public RowProvider {
 public:
  enum class Type : char { kFloat16, kBfloat16, kFloat32, kFloat64 };

  struct Layout {
    std::size_t start = 0;  // in bytes
    Type type = Type::kFloat32;
    Index rows = 0;
    Index width = 0;
    bool transposed = false;  // the parameter is [width][rows]
  };

  FileTensor(std::shared_ptr<const OpenFile> file, Layout layout);

  // The one that stands in place of a value's reals, or null.
  static const FileTensor* of(const Value& value);

  Index size() const { return layout_.rows * layout_.width; }
  bool has_rows_of(Index width) const { return !layout_.transposed && layout_.width == width; }

  // Only where has_rows_of() holds.
  void read(const Index* rows, Index count, Real* out) const override;
  // In the parameter's layout, on the host.
  Array<Real> all() const;

 private:
  void read_items(Range items, Real* out) const;

  std::shared_ptr<const OpenFile> file_;
  Layout layout_;
};

}  // namespace sampan
