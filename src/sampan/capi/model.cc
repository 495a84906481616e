#include "sampan/capi/model.h"

#include <algorithm>
#include <set>

#include "sampan/capi/flags.h"
#include "sampan/capi/outputs.h"
#include "sampan/formats/classic_files.h"
#include "sampan/runtime/initial_values.h"

namespace sampan::capi {
namespace {

constexpr std::size_t kSignatureBytes = 64;

void check_parameters(const Description& description) {
  std::set<std::string_view> names;
  for (const ParameterSpec& parameter : description.parameters) {
    if (!names.insert(parameter.name).second) {
      throw FormatError(text("the network has two parameters named '", parameter.name, "'"));
    }
  }
}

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
  check_parameters(description());
  list(description().layers);
  std::set<std::string_view> seen;
  for (const std::string& name : description().inputs) {
    const LayerSpec& input = listed(name, "input");
    if (input.type != "data" || !seen.insert(name).second) {
      throw FormatError(text("the input '", name, "' must be a data layer, and be listed once"));
    }
    inputs_.push_back(&input);
    input_names_.push_back(name.c_str());
  }
  if (description().outputs.empty()) throw FormatError("the network description has no outputs");
  for (const std::string& name : description().outputs) {
    output_names_.push_back(listed(name, "output").name.c_str());
  }
}

void ModelDefinition::list(const std::vector<LayerSpec>& layers) {
  for (const LayerSpec& layer : layers) {
    if (!layers_.emplace(layer.name, &layer).second) {
      throw FormatError(text("the network has two layers named '", layer.name, "'"));
    }
    if (layer.type == "printer") printers_.push_back(layer.name);
    list(layer.step);
  }
}

const LayerSpec& ModelDefinition::listed(const std::string& name, const char* as) const {
  if (!layers_.contains(name))
    throw FormatError(text("the ", as, " '", name, "' is no layer of the network"));
  return layer(name);
}

const LayerSpec& ModelDefinition::layer(const std::string& name) const {
  if (const auto found = layers_.find(name); found != layers_.end()) return *found->second;
  std::string names;
  for (const auto& entry : layers_) names += text(names.empty() ? "" : ", ", entry.first);
  fail(kPD_OUT_OF_RANGE, "there is no layer '", name, "'; the network has ", names);
}

Argument ModelDefinition::slot_of(const std::string& name, const LayerResult& result) const {
  const LayerSpec& spec = layer(name);
  if (spec.type != "group_output") return output_slot(result);
  // The result was computed, so lowering has checked what is read here.
  const LayerSpec& group = layer(spec.inputs[0]);
  if (group.type != "beam_search" ||
      spec.attrs.string("output") != group.attrs.strings("outputs")[0]) {
    return output_slot(result);
  }
  return generation_slot(
      result, group.attrs.integer("num_results_per_sample", group.attrs.integer("beam_size")));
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

void Model::save(const std::string& path) const {
  ModelFile{FileKind::kModel, definition->json(), weights->values(), definition->metadata()}.save(
      path);
}

}  // namespace sampan::capi
