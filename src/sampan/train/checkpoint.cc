// A trainer's part of a checkpoint; docs/files.md lists the arrays.

#include <bit>

#include "sampan/formats/model_file.h"
#include "sampan/train/trainer.h"
#include "sampan/train/update/arrays.h"

namespace sampan {
namespace {

constexpr const char* kCommits = "trainer/commits";
constexpr const char* kSeed = "trainer/seed";

bool has_gained_rows(const ParameterSpec& spec, const ParameterSpec& saved) {
  return spec.dims.size() == 2 && spec.width() == saved.width() && spec.rows() > saved.rows();
}

void require_same_parameters(const Description& network, const ParameterSet& saved, bool grow) {
  const char* cure =
      "; it comes from another network. If this one was built twice, build each inside "
      "`with sampan.scope():` so that their automatic names match";
  for (const ParameterSpec& spec : network.parameters) {
    if (!saved.contains(spec.name)) {
      throw ModelError(text("the checkpoint has no parameter '", spec.name, "'", cure));
    }
    const ParameterSpec found = saved.spec(spec.name);
    const bool grew = has_gained_rows(spec, found);
    if (found.dims == spec.dims || (grow && grew)) continue;
    throw ModelError(text("parameter '", spec.name, "' is ", found.rows(), " by ", found.width(),
                          " in the checkpoint, but ", spec.rows(), " by ", spec.width(),
                          " in the network",
                          grew ? "; SGD(..., grow=True) lets a table gain rows" : ""));
  }
  if (saved.names().size() != network.parameters.size()) {
    throw ModelError(text("the checkpoint has ", saved.names().size(), " parameters, but the ",
                          "network has ", network.parameters.size(), cure));
  }
}

}  // namespace

void Trainer::save(ModelFile file, MetricAccumulator& pass, const std::string& path) const {
  const std::scoped_lock lock(mutex_);  // the optimizer's arrays are written in place
  OptimizerState state = optimizer_.state();
  state.integers[kCommits] = array_of({commits_});
  state.integers[kSeed] = array_of({std::bit_cast<Index>(key_.bits())});
  accumulated_.save(network_->description().parameters, state);
  pass.save(state.doubles);
  file.kind = FileKind::kCheckpoint;
  file.parameters = parameters_;
  file.reals = std::move(state.reals);
  file.doubles = std::move(state.doubles);
  file.integers = std::move(state.integers);
  file.save(path);
}

Index Trainer::commits_in(const ModelFile& file) {
  return saved_counts({.integers = file.integers}, kCommits, 1, Index{1} << 60)[0];
}

MetricAccumulator Trainer::restore(const ModelFile& file, bool grow) {
  const Description& network = network_->description();
  require_same_parameters(network, *file.parameters, grow);
  const OptimizerState state{file.reals, file.doubles, file.integers};
  const Index commits = commits_in(file);
  const RandomKey key(std::bit_cast<std::uint64_t>(saved_array(state.integers, kSeed, 1)[0]));
  MetricAccumulator pass = empty_accumulator();
  pass.restore(state.doubles);
  GradientSum accumulated = GradientSum::restored(network.parameters, state);
  std::map<std::string, GrownTable> grown;
  for (const ParameterSpec& spec : network.parameters) {
    const Value saved = file.parameters->value(spec.name);
    if (saved.rows == spec.rows()) continue;
    const Array<Real> present = parameters_->value(spec.name).reals;
    const Array<Real> weights = Array<Real>::copy_of({present.begin(), present.end()});
    std::copy_n(saved.reals.data(), saved.size(), weights.data());
    grown[spec.name] = {saved.rows, weights};
  }

  const std::scoped_lock lock(mutex_);
  optimizer_.restore(state, grown);  // the last that can fail
  for (const ParameterSpec& spec : network.parameters) {
    const auto table = grown.find(spec.name);
    parameters_->set(spec.name, table != grown.end() ? table->second.weights
                                                     : file.parameters->value(spec.name).reals);
  }
  accumulated_ = std::move(accumulated);
  commits_ = commits;
  key_ = key;
  return pass;
}

}  // namespace sampan
