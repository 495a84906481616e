#include "sampan/formats/model_file.h"

#include <set>

#include "sampan/formats/tensor_file.h"

namespace sampan {
namespace {

constexpr std::string_view kState = "__state__/";
constexpr std::string_view kReals = "__state__/reals/";
constexpr std::string_view kDoubles = "__state__/doubles/";
constexpr std::string_view kIntegers = "__state__/integers/";

struct Stored {
  std::vector<Index> shape;
  Array<Real> values;
};

FileKind kind_named(const std::string& name) {
  for (const FileKind kind : {FileKind::kModel, FileKind::kParameters, FileKind::kCheckpoint}) {
    if (name == name_of(kind)) return kind;
  }
  throw FormatError("it is neither a model, nor parameters, nor a checkpoint");
}

std::shared_ptr<ParameterSet> assemble(const Description& description,
                                       std::map<std::string, Stored> stored) {
  auto parameters = std::make_shared<ParameterSet>(0);
  for (const ParameterSpec& spec : description.parameters) {
    const auto found = stored.extract(spec.name);
    if (found.empty() || found.mapped().shape != spec.dims) {
      throw FormatError(text("it has no values of the right shape for '", spec.name, "'"));
    }
    parameters->declare(spec);
    parameters->set(spec.name, found.mapped().values);
  }
  if (!stored.empty()) {
    throw FormatError(text("its description has no parameter '", stored.begin()->first, "'"));
  }
  return parameters;
}

ModelFile read(ByteSource source) {
  TensorReader reader(source);
  ModelFile file;
  std::map<std::string, Stored> stored;
  for (const TensorEntry& tensor : reader.tensors()) {
    const std::string& name = tensor.name;
    if (name.starts_with(kReals)) {
      file.reals[name.substr(kReals.size())] = reader.read<Real>(tensor);
    } else if (name.starts_with(kDoubles)) {
      file.doubles[name.substr(kDoubles.size())] = reader.read<double>(tensor);
    } else if (name.starts_with(kIntegers)) {
      file.integers[name.substr(kIntegers.size())] = reader.read<Index>(tensor);
    } else {
      stored[name] = {tensor.shape, reader.read<Real>(tensor)};
    }
  }
  reader.finish();

  const std::string& kind = reader.get("kind");
  file.description = reader.get("description");
  file.metadata = reader.get("metadata");
  if (kind == name_of(FileKind::kCheckpoint)) file.training = reader.get("training");
  try {
    file.kind = kind_named(kind);
    file.parameters = assemble(Description::parse(file.description), std::move(stored));
  } catch (const FormatError& error) {
    source.refuse(text("is damaged: ", error.what()));
  }
  return file;
}

template <class T>
void add_state(TensorWriter& writer, std::string_view prefix,
               const std::map<std::string, Array<T>>& arrays) {
  for (const auto& [name, items] : arrays) writer.add(text(prefix, name), {items.size()}, items);
}

void write(const ModelFile& file, TensorWriter::Sink sink) {
  TensorWriter writer;
  writer.set("kind", name_of(file.kind));
  writer.set("description", file.description);
  writer.set("metadata", file.metadata);
  if (file.kind == FileKind::kCheckpoint) writer.set("training", file.training);

  std::vector<Array<Real>> held;  // so that a writer on another thread copies them first
  std::set<std::string> taken{std::string(TensorHeader::kMetadataKey)};
  for (const ParameterSpec& spec : Description::parse(file.description).parameters) {
    if (spec.name.starts_with(kState) || !taken.insert(spec.name).second) {
      throw ModelError(text("a parameter named '", spec.name, "' cannot be saved; rename it"));
    }
    if (const auto found = file.in_parts.find(spec.name); found != file.in_parts.end()) {
      writer.add_in_parts(spec.name, spec.dims, spec.size(), found->second);
      continue;
    }
    const Array<Real>& values = held.emplace_back(file.parameters->value(spec.name).reals);
    if (values.size() != spec.size()) {
      throw ModelError(text("parameter '", spec.name, "' has ", values.size(),
                            " values, but the network needs ", spec.size()));
    }
    writer.add(spec.name, spec.dims, values);
  }
  add_state(writer, kReals, file.reals);
  add_state(writer, kDoubles, file.doubles);
  add_state(writer, kIntegers, file.integers);
  writer.write(sink);
}

}  // namespace

const char* name_of(FileKind kind) {
  if (kind == FileKind::kModel) return "model";
  return kind == FileKind::kParameters ? "parameters" : "checkpoint";
}

ModelFile ModelFile::load(const std::string& path) { return read(ByteSource::open(path)); }

ModelFile ModelFile::from_bytes(std::string_view bytes) { return read(ByteSource::over(bytes)); }

bool ModelFile::has_signature(std::string_view start) { return TensorReader::has_signature(start); }

void ModelFile::save(const std::string& path) const {
  AtomicFile file(path);
  write(*this, [&](std::size_t offset, std::string_view bytes) { file.write(offset, bytes); });
  file.commit();
}

std::string ModelFile::to_bytes() const {
  std::string all;
  write(*this, [&](std::size_t offset, std::string_view bytes) {
    all.replace(offset, bytes.size(), bytes);
  });
  return all;
}

}  // namespace sampan
