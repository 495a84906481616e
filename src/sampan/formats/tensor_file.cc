#include "sampan/formats/tensor_file.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <set>

#include "sampan/base/checksum.h"

namespace sampan {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers are stored as they lie");

// Version 2 only adds to version 1, so one reader serves both. Every file is written as 2, because
// a reader of version 1 would pass over the new attributes and state without a word.
constexpr int kVersion = 2;
constexpr const char* kVersionKey = "sampan_format";
constexpr const char* kChecksumKey = "checksum";
constexpr std::string_view kSignature = R"({"__metadata__":{"checksum":")";
constexpr std::size_t kLengthBytes = 8;
constexpr std::size_t kDigits = 8;
constexpr std::size_t kAlignment = 64;
constexpr std::size_t kChunkBytes = 1 << 20;  // stays in cache between the copy and the checksum

template <class T>
constexpr const char* type_name() {
  if (std::is_same_v<T, std::int8_t>) return "I8";
  if (std::is_same_v<T, std::uint16_t>) return "BF16";
  if (std::is_integral_v<T>) return "I64";
  return sizeof(T) == 4 ? "F32" : "F64";
}

std::string hexadecimal(std::uint32_t number) {
  std::string digits(kDigits, '0');
  for (std::size_t i = kDigits; i-- > 0; number >>= 4) digits[i] = "0123456789abcdef"[number & 15];
  return digits;
}

// Negative if the type is unknown or the size overflows.
Index bytes_of(const TensorEntry& tensor) {
  static const std::map<std::string_view, Index> kItemBytes{
      {"F64", 8}, {"I64", 8}, {"F32", 4}, {"BF16", 2}, {"I8", 1}};
  if (!kItemBytes.contains(tensor.type)) return -1;
  Index bytes = kItemBytes.at(tensor.type);
  for (const Index extent : tensor.shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) return -1;
  }
  return bytes;
}

}  // namespace

void TensorWriter::set(const std::string& key, std::string value) {
  expect(key > kChecksumKey, "the checksum comes first");
  metadata_[key] = std::move(value);
}

template <class T>
void TensorWriter::add(const std::string& name, std::vector<Index> shape, const Array<T>& items) {
  if (shape.size() > TensorHeader::kMaxDims) {
    throw FormatError(text("'", name, "' has ", shape.size(), " dimensions, but a file can hold ",
                           TensorHeader::kMaxDims));
  }
  tensors_.push_back({{name, type_name<T>(), std::move(shape)},
                      sizeof(T),
                      items.size(),
                      {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T)}});
}

template void TensorWriter::add(const std::string&, std::vector<Index>, const Array<float>&);
template void TensorWriter::add(const std::string&, std::vector<Index>, const Array<double>&);
template void TensorWriter::add(const std::string&, std::vector<Index>, const Array<Index>&);
template void TensorWriter::add(const std::string&, std::vector<Index>,
                                const Array<std::uint16_t>&);
template void TensorWriter::add(const std::string&, std::vector<Index>, const Array<std::int8_t>&);

void TensorWriter::add_in_parts(const std::string& name, std::vector<Index> shape, Index size,
                                std::function<Array<Real>(Range)> read) {
  add(name, std::move(shape), Array<Real>());
  tensors_.back().size = size;
  tensors_.back().read = std::move(read);
}

void TensorWriter::write(Sink sink) const {
  TensorHeader header{metadata_};
  header.metadata[kChecksumKey] = hexadecimal(0);
  header.metadata[kVersionKey] = text(kVersion);
  std::vector<const Tensor*> ordered;
  Index end = 0;
  for (const std::size_t item_bytes : {8, 4, 2, 1}) {  // in this order, every item is aligned
    for (const Tensor& tensor : tensors_) {
      if (tensor.item_bytes != item_bytes) continue;
      const Index bytes = tensor.size * static_cast<Index>(item_bytes);
      header.tensors.emplace_back(tensor.entry).offsets = {end, end + bytes};
      end += bytes;
      ordered.push_back(&tensor);
    }
  }

  std::string head = std::string(kLengthBytes, '\0') + header.json();
  head.append(-head.size() % kAlignment, ' ');
  const std::uint64_t length = head.size() - kLengthBytes;
  if (length > TensorHeader::kMaxBytes) {
    throw FormatError(text("the description and metadata take ", length,
                           " bytes, but a file can hold ", TensorHeader::kMaxBytes));
  }
  std::memcpy(head.data(), &length, kLengthBytes);

  std::uint32_t checksum = 0;
  std::size_t offset = 0;
  const auto put = [&](std::string_view piece) {
    for (std::size_t begin = 0; begin < piece.size(); begin += kChunkBytes) {
      const std::string_view chunk = piece.substr(begin, kChunkBytes);
      checksum = crc32(chunk, checksum);
      sink(offset, chunk);
      offset += chunk.size();
    }
  };
  put(head);
  constexpr Index kPartItems = kChunkBytes / sizeof(Real);
  for (const Tensor* tensor : ordered) {
    put(tensor->bytes);
    for (Index begin = 0; tensor->read && begin < tensor->size; begin += kPartItems) {
      const Range wanted{begin, std::min(begin + kPartItems, tensor->size)};
      const Array<Real> part = tensor->read(wanted);
      expect(part.size() == wanted.size(), "a part has the size that was asked for");
      put({reinterpret_cast<const char*>(part.data()), part.size() * sizeof(Real)});
    }
  }
  sink(kLengthBytes + kSignature.size(), hexadecimal(checksum));
}

bool TensorReader::has_signature(std::string_view start) {
  return start.size() > kLengthBytes && start.substr(kLengthBytes).starts_with(kSignature);
}

TensorReader::TensorReader(ByteSource& source) : source_(source) {
  std::string head = read_header();
  try {
    header_ = TensorHeader::parse(std::string_view(head).substr(kLengthBytes));
  } catch (const FormatError& error) {
    source_.refuse(text("is damaged: ", error.what()));
  }
  check_version();
  if (!has_signature(head)) {
    source_.refuse("is damaged, or another program rewrote it: its checksum is not in its place");
  }
  check_sizes();
  checksum_ = crc32(head.replace(kLengthBytes + kSignature.size(), kDigits, hexadecimal(0)));
}

std::string TensorReader::read_header() {
  if (source_.remaining() == 0) source_.refuse("is empty");
  std::string head(kLengthBytes + 1, '\0');
  source_.read(head.data(), head.size());
  if (head.back() != '{') {
    source_.refuse("is not a Sampan model, parameter file or checkpoint, or its start is damaged");
  }
  std::uint64_t length = 0;
  std::memcpy(&length, head.data(), kLengthBytes);
  if (length == 0 || length > TensorHeader::kMaxBytes) {
    source_.refuse(text("is damaged: its header claims ", static_cast<double>(length),
                        " bytes, but may have 1 to ", TensorHeader::kMaxBytes));
  }
  if (length - 1 > source_.remaining()) {
    source_.refuse(text("is cut short: its header has ", length, " bytes, of which ",
                        source_.remaining() + 1, " are there"));
  }
  head.resize(kLengthBytes + length);
  source_.read(head.data() + kLengthBytes + 1, length - 1);
  return head;
}

void TensorReader::check_version() const {
  if (!header_.metadata.contains(kVersionKey)) {
    source_.refuse("is a safetensors file, but Sampan did not write it, or it is damaged");
  }
  const std::string& version = get(kVersionKey);
  Index number = 0;
  std::from_chars(version.data(), version.data() + version.size(), number);
  if (number >= 1 && number <= kVersion && version == text(number)) return;
  if (number <= kVersion) source_.refuse("is damaged: its format version is not one that exists");
  source_.refuse(text("is too new: it has format version ", number,
                      ", but this Sampan reads up to version ", kVersion, "; upgrade Sampan"));
}

void TensorReader::check_sizes() {
  Index end = 0;
  std::set<std::string_view> names;
  for (const TensorEntry& tensor : header_.tensors) {
    const Index bytes = bytes_of(tensor);
    if (bytes < 0 || tensor.offsets.size() != 2 || tensor.offsets[0] != end ||
        tensor.offsets[1] - end != bytes || !names.insert(tensor.name).second) {
      source_.refuse(text("is damaged: the name, type, shape or place of '",
                          tensor.name.substr(0, 200), "' does not fit"));
    }
    end += bytes;
  }
  const auto present = static_cast<Index>(source_.remaining());
  if (end != present) {
    source_.refuse(text(end > present ? "is cut short" : "is too long", ": it should have ", end,
                        " bytes of values, but has ", present));
  }
}

const std::string& TensorReader::get(std::string_view key) const {
  const auto found = header_.metadata.find(key);
  if (found == header_.metadata.end()) source_.refuse(text("is damaged: it has no '", key, "'"));
  return found->second;
}

void TensorReader::read_bytes(char* target, std::size_t count) {
  for (std::size_t begin = 0; begin < count; begin += kChunkBytes) {
    const std::size_t size = std::min(kChunkBytes, count - begin);
    source_.read(target + begin, size);
    checksum_ = crc32({target + begin, size}, checksum_);
  }
}

template <class Stored, class T>
Array<T> TensorReader::read_as(Index bytes) {
  const Array<T> items(bytes / Index{sizeof(Stored)});
  if constexpr (std::is_same_v<Stored, T>) {
    read_bytes(reinterpret_cast<char*>(items.data()), bytes);
  } else {
    const Array<Stored> chunk(std::min<Index>(items.size(), kChunkBytes / sizeof(Stored)));
    for (Index begin = 0; begin < items.size(); begin += chunk.size()) {
      const Index count = std::min(chunk.size(), items.size() - begin);
      read_bytes(reinterpret_cast<char*>(chunk.data()), count * sizeof(Stored));
      std::copy_n(chunk.data(), count, items.data() + begin);
    }
  }
  return items;
}

template <class T>
Array<T> TensorReader::read(const TensorEntry& tensor) {
  if (std::is_integral_v<T> ? tensor.type != type_name<T>() : !tensor.type.starts_with('F')) {
    source_.refuse(text("is damaged: '", tensor.name, "' cannot have the type ", tensor.type));
  }
  if constexpr (std::is_integral_v<T>) {
    return read_as<T, T>(bytes_of(tensor));
  } else {
    return tensor.type == "F32" ? read_as<float, T>(bytes_of(tensor))
                                : read_as<double, T>(bytes_of(tensor));
  }
}

template Array<float> TensorReader::read(const TensorEntry&);
template Array<double> TensorReader::read(const TensorEntry&);
template Array<Index> TensorReader::read(const TensorEntry&);
template Array<std::uint16_t> TensorReader::read(const TensorEntry&);
template Array<std::int8_t> TensorReader::read(const TensorEntry&);

void TensorReader::finish() const {
  if (hexadecimal(checksum_) != get(kChecksumKey)) {
    source_.refuse("is damaged: its checksum does not match its contents");
  }
}

}  // namespace sampan
