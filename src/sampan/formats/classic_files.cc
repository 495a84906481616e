#include "sampan/formats/classic_files.h"

#include <algorithm>
#include <bit>
#include <type_traits>

namespace sampan {
namespace {

static_assert(std::endian::native == std::endian::little, "the files are little-endian");

template <class T>
T read_fixed(ByteSource& source) {
  T item{};
  source.read(reinterpret_cast<char*>(&item), sizeof item);
  return item;
}

template <class Stored>
Array<Real> read_reals(ByteSource& source, Index count) {
  Array<Stored> stored(count);
  source.read(reinterpret_cast<char*>(stored.data()), count * sizeof(Stored));
  if constexpr (std::is_same_v<Stored, Real>) {
    return stored;
  } else {
    Array<Real> reals(count);
    std::copy(stored.begin(), stored.end(), reals.data());
    return reals;
  }
}

}  // namespace

std::string ValueHeader::problem(std::string_view quoted_name, std::optional<Index> size) const {
  if (layout != 0) {
    return text("has ", quoted_name, " in the layout ", layout,
                ", but only 0, row by row, can be read");
  }
  if (value_bytes != sizeof(float) && value_bytes != sizeof(double)) {
    return text("claims ", value_bytes, " bytes for each value of ", quoted_name, ", not 4 or 8");
  }
  if (!size || count == static_cast<std::uint64_t>(*size)) return "";
  return text("holds ", std::to_string(count), " values, but parameter ", quoted_name, " has ",
              *size);
}

Array<Real> read_value_file(ByteSource& source, const ParameterSpec& parameter) {
  const auto header = read_fixed<ValueHeader>(source);
  const std::string problem = header.problem(text("'", parameter.name, "'"), parameter.size());
  if (!problem.empty()) source.refuse(problem);
  if (header.count > source.remaining() / header.value_bytes) {
    source.refuse(text("is cut short inside the values of parameter '", parameter.name, "'"));
  }
  return header.value_bytes == sizeof(float) ? read_reals<float>(source, parameter.size())
                                             : read_reals<double>(source, parameter.size());
}

ModelFile read_merged_model(ByteSource& source) {
  const auto length = read_fixed<std::uint64_t>(source);
  if (length > source.remaining()) {
    source.refuse("is cut short, or is neither a Model file nor a merged model");
  }
  ModelFile file{.description = std::string(length, ' '),
                 .parameters = std::make_shared<ParameterSet>(0)};
  source.read(file.description.data(), length);
  for (const ParameterSpec& parameter : Description::parse(file.description).parameters) {
    const Array<Real> values = read_value_file(source, parameter);
    file.parameters->declare(parameter);
    file.parameters->set(parameter.name, values);
  }
  if (source.remaining() > 0) {
    source.refuse(text("has ", source.remaining(), " bytes after its last parameter"));
  }
  return file;
}

}  // namespace sampan
