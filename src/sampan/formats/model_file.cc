#include "sampan/formats/model_file.h"

#include <set>

#include "sampan/formats/tensor_file.h"

namespace sampan {
namespace {

constexpr std::string_view kState = "__state__/";
constexpr std::string_view kReals = "__state__/reals/";
constexpr std::string_view kDoubles = "__state__/doubles/";
constexpr std::string_view kIntegers = "__state__/integers/";
constexpr std::string_view kBlocks = "__state__/blocks/";
constexpr std::string_view kScales = "__state__/scales/";
constexpr Index kBlockFields = 3;

struct Stored {
  std::vector<Index> shape;
  Array<Real> values;
  // In place of the values:
  CompactWeights compact;
  Array<Index> blocks;
};

// Checks that the blocks cover the items, and that each column of int8 has its scale.
CompactWeights compact_of(const std::string& name, const Stored& stored) {
  CompactWeights compact = stored.compact;
  const bool int8 = compact.precision() == Precision::kInt8;
  Index items = compact.halves.size() + compact.integers.size();
  Index columns = 0;
  for (Index i = 0; i + kBlockFields <= stored.blocks.size(); i += kBlockFields) {
    const WeightBlock block{stored.blocks[i], stored.blocks[i + 1], stored.blocks[i + 2] != 0};
    if (block.inner < 1 || block.columns < 1 || block.inner > items / block.columns ||
        (int8 && block.inner > kLongestInt8Sum))
      break;
    compact.blocks.push_back(block);
    items -= block.size();
    columns += block.columns;
  }
  if (items != 0 || compact.blocks.empty() ||
      std::ssize(compact.blocks) * kBlockFields != stored.blocks.size() ||
      compact.scales.size() != (int8 ? columns : 0)) {
    throw FormatError(text("the blocks or scales of '", name, "' do not fit its values"));
  }
  return compact;
}

void add_compact(TensorWriter& writer, const ParameterSpec& spec, const CompactWeights& compact,
                 const Array<Index>& blocks) {
  writer.add(text(kBlocks, spec.name), {std::ssize(compact.blocks), kBlockFields}, blocks);
  if (compact.precision() == Precision::kBfloat16)
    return writer.add(spec.name, spec.dims, compact.halves);
  writer.add(text(kScales, spec.name), {compact.scales.size()}, compact.scales);
  writer.add(spec.name, spec.dims, compact.integers);
}

Array<Index> block_fields(const WeightBlocks& blocks) {
  std::vector<Index> fields;
  for (const WeightBlock& block : blocks)
    fields.insert(fields.end(), {block.inner, block.columns, block.transposed ? 1 : 0});
  return Array<Index>::copy_of(fields);
}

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
    if (found.mapped().values.allocated()) {
      parameters->set(spec.name, found.mapped().values);
    } else {
      parameters->set_compact(spec.name, compact_of(spec.name, found.mapped()));
    }
  }
  if (!stored.empty()) {
    throw FormatError(text("its description has no parameter '", stored.begin()->first, "'"));
  }
  return parameters;
}

void read_values(TensorReader& reader, const TensorEntry& tensor, Stored& stored) {
  stored.shape = tensor.shape;
  if (tensor.type == "BF16") {
    stored.compact.halves = reader.read<std::uint16_t>(tensor);
  } else if (tensor.type == "I8") {
    stored.compact.integers = reader.read<std::int8_t>(tensor);
  } else {
    stored.values = reader.read<Real>(tensor);
  }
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
    } else if (name.starts_with(kBlocks)) {
      stored[name.substr(kBlocks.size())].blocks = reader.read<Index>(tensor);
    } else if (name.starts_with(kScales)) {
      stored[name.substr(kScales.size())].compact.scales = reader.read<Real>(tensor);
    } else {
      read_values(reader, tensor, stored[name]);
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
  std::vector<std::pair<std::shared_ptr<const CompactWeights>, Array<Index>>> held_compact;
  std::set<std::string> taken{std::string(TensorHeader::kMetadataKey)};
  for (const ParameterSpec& spec : Description::parse(file.description).parameters) {
    if (spec.name.starts_with(kState) || !taken.insert(spec.name).second) {
      throw ModelError(text("a parameter named '", spec.name, "' cannot be saved; rename it"));
    }
    if (const auto found = file.in_parts.find(spec.name); found != file.in_parts.end()) {
      writer.add_in_parts(spec.name, spec.dims, spec.size(), found->second);
      continue;
    }
    if (const auto compact = file.parameters->compact(spec.name);
        compact && file.kind == FileKind::kModel) {
      add_compact(writer, spec, *compact,
                  held_compact.emplace_back(compact, block_fields(compact->blocks)).second);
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
