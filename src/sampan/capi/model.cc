#include "sampan/capi/model.h"

#include <algorithm>

#include "sampan/capi/flags.h"
#include "sampan/capi/outputs.h"
#include "sampan/formats/classic_files.h"
#include "sampan/runtime/beam_results.h"
#include "sampan/runtime/initial_values.h"
#include "sampan/runtime/precision.h"

namespace sampan::capi {
namespace {

constexpr std::size_t kSignatureBytes = 64;

Model assembled(ModelFile file) {
  if (file.kind != FileKind::kModel) {
    throw FormatError(text("this is a ", name_of(file.kind),
                           " file, but a model is needed; write one with Model.save"));
  }
  return {std::make_shared<ModelDefinition>(std::move(file.description), std::move(file.metadata)),
          std::make_shared<Weights>(std::move(file.parameters))};
}

// A description may come from anyone, and must not lead out of the folder.
std::string value_path(const std::string& folder, const std::string& name) {
  if (text("/", name, "/").find("/../") != std::string::npos ||
      name.find('\0') != std::string::npos) {
    throw FormatError(text("the parameter name '", name, "' is no file within a folder"));
  }
  return text(folder, "/", name);
}

// To a C program a file that is missing is an unreadable model too.
void reading(FunctionRef<void()> read) {
  try {
    read();
  } catch (const FileError& error) {
    throw FormatError(error.what());
  }
}

}  // namespace

ModelDefinition::ModelDefinition(std::string json, std::string metadata)
    : json_(std::move(json)), metadata_(std::move(metadata)), network_(Description::parse(json_)) {
  check_model(description());
  for (const std::string& name : description().inputs) {
    inputs_.push_back(&layer(name));
    input_names_.push_back(name.c_str());
  }
  for (const std::string& name : description().outputs) output_names_.push_back(name.c_str());
  for (const LayerSpec* spec : description().all_layers()) {
    if (spec->type == "printer") printers_.push_back(spec->name);
  }
}

const LayerSpec& ModelDefinition::layer(const std::string& name) const {
  if (const LayerSpec* found = description().find(name)) return *found;
  std::string names;
  for (const LayerSpec* spec : description().all_layers()) {
    names += text(names.empty() ? "" : ", ", spec->name);
  }
  fail(kPD_OUT_OF_RANGE, "there is no layer '", name, "'; the network has ", names);
}

Argument ModelDefinition::slot_of(const std::string& name, const LayerResult& result) const {
  return output_slot(classic_layout(result, results_per_sample(description(), name)));
}

Weights::Weights(const Description& description)
    : set_(std::make_shared<ParameterSet>(seed())), filled_(description.parameters.empty()) {
  for (const ParameterSpec& parameter : description.parameters) set_->declare(parameter);
}

const std::shared_ptr<ParameterSet>& Weights::values() const {
  if (!filled_) {
    fail(kPD_NULLPTR,
         "the machine has no parameter values; call paddle_gradient_machine_"
         "load_parameter_from_disk or paddle_gradient_machine_randomize_param first");
  }
  return set_;
}

void Weights::check_covers(const Description& description) const {
  for (const ParameterSpec& wanted : description.parameters) {
    if (!set_->contains(wanted.name))
      fail(kPD_NOT_SUPPORTED, "the origin has no parameter '", wanted.name, "'");
    if (const Index size = set_->spec(wanted.name).size(); size != wanted.size()) {
      fail(kPD_NOT_SUPPORTED, "parameter '", wanted.name, "' has ", size,
           " values in the origin, but the description needs ", wanted.size());
    }
    const ParameterSpec held = set_->spec(wanted.name);
    const auto is_flat = [](const ParameterSpec& one) {
      return one.rows() == 1 || one.width() == 1;
    };
    if (held.dims != wanted.dims && !is_flat(held) && !is_flat(wanted)) {
      fail(kPD_NOT_SUPPORTED, "parameter '", wanted.name, "' is ", held.rows(), " by ",
           held.width(), " in the origin, but the description needs ", wanted.rows(), " by ",
           wanted.width());
    }
  }
}

void Weights::replace(FunctionRef<Array<Real>(const ParameterSpec&)> make) {
  const std::vector<std::string> names = set_->names();
  std::vector<Array<Real>> made;
  made.reserve(names.size());
  for (const std::string& name : names) made.push_back(make(set_->spec(name)));
  for (std::size_t i = 0; i < names.size(); ++i) set_->set(names[i], std::move(made[i]));
  filled_ = true;
}

void Weights::load(const std::string& folder) {
  reading([&] {
    replace([&](const ParameterSpec& parameter) {
      ByteSource source = ByteSource::open(value_path(folder, parameter.name));
      const Array<Real> values = read_value_file(source, parameter);
      if (source.remaining() > 0)
        source.refuse(text("has ", source.remaining(), " bytes after its values"));
      return values;
    });
  });
}

void Weights::randomize() {
  const std::uint64_t fresh_seed = seed() + draws_++;
  replace(
      [&](const ParameterSpec& parameter) { return InitialValues(fresh_seed, parameter).all(); });
}

RandomKey Weights::next_key() { return RandomKey(seed()).child("infer").child(runs_++); }

Model Model::from_description(std::string_view json) {
  const auto definition = std::make_shared<const ModelDefinition>(std::string(json), "null");
  return {definition, std::make_shared<Weights>(definition->description())};
}

Model Model::from_bytes(std::string_view bytes) {
  if (ModelFile::has_signature(bytes)) return assembled(ModelFile::from_bytes(bytes));
  ByteSource source = ByteSource::over(bytes);
  return assembled(read_merged_model(source));
}

Model Model::from_file(const std::string& path) {
  ModelFile file;
  reading([&] {
    ByteSource start = ByteSource::open(path);
    std::string signature(std::min(start.remaining(), kSignatureBytes), ' ');
    start.read(signature.data(), signature.size());
    if (ModelFile::has_signature(signature)) {
      file = ModelFile::load(path);
    } else {
      ByteSource source = ByteSource::open(path);
      file = read_merged_model(source);
    }
  });
  return assembled(std::move(file));
}

Model Model::with_description(std::string_view json) const {
  if (json == definition->json()) return *this;
  const auto other =
      std::make_shared<const ModelDefinition>(std::string(json), definition->metadata());
  weights->check_covers(other->description());
  return {other, weights};
}

Model Model::with_precision(std::string_view name) const {
  return {definition, std::make_shared<Weights>(sampan::with_precision(
                          definition->description(), *weights->values(), precision_named(name)))};
}

void Model::save(const std::string& path) const {
  ModelFile{FileKind::kModel, definition->json(), weights->values(), definition->metadata()}.save(
      path);
}

}  // namespace sampan::capi
