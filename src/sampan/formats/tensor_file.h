#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "sampan/base/buffer.h"
#include "sampan/base/file.h"
#include "sampan/base/function_ref.h"
#include "sampan/formats/tensor_header.h"

// A safetensors file with a format version and a checksum; docs/files.md defines it. The items are
// float, double, Index, std::int8_t, or bfloat16 as std::uint16_t.

namespace sampan {

class TensorWriter {
 public:
  // Told the place of each piece. Pieces come in order, but for the checksum, which comes again.
  using Sink = FunctionRef<void(std::size_t offset, std::string_view bytes)>;

  // The key must sort after "checksum", which has a fixed place.
  void set(const std::string& key, std::string value);
  // Copies nothing: the items must stay as they are until they are written.
  template <class T>
  void add(const std::string& name, std::vector<Index> shape, const Array<T>& items);
  // For `size` reals that are nowhere held whole: `read` gives a range of them when it is written.
  void add_in_parts(const std::string& name, std::vector<Index> shape, Index size,
                    std::function<Array<Real>(Range)> read);

  void write(Sink sink) const;

 private:
  struct Tensor {
    TensorEntry entry;
    std::size_t item_bytes = 0;
    Index size = 0;
    std::string_view bytes;
    std::function<Array<Real>(Range)> read;  // in place of the bytes
  };

  std::map<std::string, std::string, std::less<>> metadata_;
  std::vector<Tensor> tensors_;
};

// Every member throws FormatError. Nothing that was read may be trusted before finish() returns.
class TensorReader {
 public:
  // Reads the header, and checks its version and all its sizes against that of the source.
  explicit TensorReader(ByteSource& source);

  static bool has_signature(std::string_view start);

  // In the order in which they must be read.
  const std::vector<TensorEntry>& tensors() const { return header_.tensors; }
  // Converts between float and double.
  template <class T>
  Array<T> read(const TensorEntry& tensor);
  // Verifies the checksum.
  void finish() const;

  const std::string& get(std::string_view key) const;

 private:
  std::string read_header();
  void check_version() const;
  void check_sizes();
  void read_bytes(char* target, std::size_t count);
  template <class Stored, class T>
  Array<T> read_as(Index bytes);

  ByteSource& source_;
  TensorHeader header_;
  std::uint32_t checksum_ = 0;
};

}  // namespace sampan
