#include "sampan/formats/classic_files.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <type_traits>

namespace sampan {
namespace {

static_assert(std::endian::native == std::endian::little, "the files are little-endian");

template <class T>
T read_number(ByteSource& source) {
  T number{};
  source.read(reinterpret_cast<char*>(&number), sizeof number);
  return number;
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

Array<Real> read_value_file(ByteSource& source, const ParameterSpec& parameter) {
  const auto format = read_number<std::uint32_t>(source);
  const auto value_bytes = read_number<std::uint32_t>(source);
  const auto count = read_number<std::uint64_t>(source);
  const std::string subject = text("parameter '", parameter.name, "'");
  if (format != 0) {
    source.refuse(
        text("has ", subject, " in the layout ", format, ", but only 0, row by row, can be read"));
  }
  if (value_bytes != sizeof(float) && value_bytes != sizeof(double)) {
    source.refuse(
        text("has values of ", value_bytes, " bytes for ", subject, ", but they must have 4 or 8"));
  }
  if (count != static_cast<std::uint64_t>(parameter.size())) {
    source.refuse(text("has ", std::to_string(count), " values for ", subject, ", which needs ",
                       parameter.size()));
  }
  if (count > source.remaining() / value_bytes) {
    source.refuse(text("is cut short inside the values of ", subject));
  }
  return value_bytes == sizeof(float) ? read_reals<float>(source, parameter.size())
                                      : read_reals<double>(source, parameter.size());
}

ModelFile read_merged_model(ByteSource& source) {
  const auto length = read_number<std::uint64_t>(source);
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
