#include <array>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <vector>

#include "fuzz.h"
#include "paddle/capi.h"
#include "sampan/formats/classic_files.h"

namespace sampan::fuzz {
namespace {

using Handle = std::unique_ptr<void, paddle_error (*)(void*)>;

Handle vector_of(std::vector<int> items) {
  return {paddle_ivector_create(items.data(), items.size(), true, false), paddle_ivector_destroy};
}

Handle matrix_of(Index rows, Index width, bool sparse) {
  if (sparse) {
    const std::array starts{0, 1, 1, 2};
    const std::array columns{0, 0};
    Handle matrix(paddle_matrix_create_sparse(rows, width, 2, true, false), paddle_matrix_destroy);
    paddle_matrix_sparse_copy_from(matrix.get(), starts.data(), rows + 1, columns.data(),
                                   starts[rows], nullptr, 0);
    return matrix;
  }
  Handle matrix(paddle_matrix_create(rows, width, false), paddle_matrix_destroy);
  paddle_real* values = nullptr;
  if (paddle_matrix_get_row(matrix.get(), 0, &values) == kPD_NO_ERROR) {
    for (Index i = 0; i < rows * width; i += 2) values[i] = 1;
  }
  return matrix;
}

// Two samples of what the layer declares. A call that fails leaves the slot for forward to refuse.
void fill_slot(void* in, std::size_t slot, const LayerSpec& layer) {
  const Index level = layer.attrs.integer("level", 0);
  const std::string kind = layer.attrs.string("kind", "dense");
  const Index rows = level == 0 ? 2 : 3;
  if (kind == "index") {
    std::vector<int> ids(rows);
    ids[1] = layer.size > 1 ? 1 : 0;
    paddle_arguments_set_ids(in, slot, vector_of(ids).get());
  } else {
    paddle_arguments_set_value(in, slot, matrix_of(rows, layer.size, kind != "dense").get());
  }
  if (level >= 1) paddle_arguments_set_sequence_start_pos(in, slot, 0, vector_of({0, 2, 3}).get());
  if (level >= 2)
    paddle_arguments_set_sequence_start_pos(in, slot, 1, vector_of({0, 1, 2, 3}).get());
}

Handle inputs_for(const Description& description) {
  Handle in(paddle_arguments_create_none(), paddle_arguments_destroy);
  paddle_arguments_resize(in.get(), description.inputs.size());
  for (std::size_t slot = 0; slot < description.inputs.size(); ++slot) {
    for (const LayerSpec& layer : description.layers) {
      if (layer.name == description.inputs[slot]) fill_slot(in.get(), slot, layer);
    }
  }
  return in;
}

void train(void* machine, void* in, const std::string& cost) {
  paddle_trainer trainer = nullptr;
  if (paddle_trainer_create(&trainer, machine, cost.c_str(), nullptr, nullptr, 0) != kPD_NO_ERROR)
    return;
  paddle_trainer_step(trainer, in, nullptr);
  paddle_trainer_destroy(trainer);
}

void run_in_int8(void* origin, void* in, void* out) {
  paddle_gradient_machine copy = nullptr;
  if (paddle_gradient_machine_create_with_precision(origin, "int8", &copy) != kPD_NO_ERROR) return;
  paddle_gradient_machine_forward(copy, in, out, false);
  paddle_gradient_machine_destroy(copy);
}

void run_description(std::string_view json) {
  paddle_gradient_machine created = nullptr;
  if (paddle_gradient_machine_create_for_inference(&created, json.data(),
                                                   static_cast<int>(json.size())) != kPD_NO_ERROR)
    return;
  const Handle machine(created, paddle_gradient_machine_destroy);
  if (paddle_gradient_machine_randomize_param(created) != kPD_NO_ERROR) return;
  const Description description = Description::parse(json);
  const Handle in = inputs_for(description);
  const Handle out(paddle_arguments_create_none(), paddle_arguments_destroy);
  if (paddle_gradient_machine_forward(created, in.get(), out.get(), false) != kPD_NO_ERROR) return;
  run_in_int8(created, in.get(), out.get());
  train(created, in.get(), description.outputs.back());
}

void load_model(std::string_view bytes) {
  paddle_gradient_machine machine = nullptr;
  paddle_gradient_machine_create_for_inference_with_parameters(&machine, bytes.data(),
                                                               bytes.size());
  paddle_gradient_machine_destroy(machine);
}

void read_values(std::string_view bytes) {
  // A description may claim any size, such as one that the file's own count agrees with.
  for (const Index size : {Index{6}, Index{1} << 31, Index{1} << 61}) {
    try {
      ByteSource source = ByteSource::over(bytes);
      read_value_file(source, {"w", {size}});
    } catch (const FormatError&) {
      continue;
    }
  }
}

void set_limits() {
  std::array<std::string, 3> flags{"--threads=1", "--memory_limit_mb=4", "--time_limit_ms=1000"};
  std::array pointers{flags[0].data(), flags[1].data(), flags[2].data()};
  paddle_init(pointers.size(), pointers.data());
}

}  // namespace

Target chosen_target() {
  const char* name = std::getenv("SAMPAN_FUZZ_TARGET");
  constexpr std::array<std::string_view, 4> kNames{"description", "merged_model", "model_file",
                                                   "value_file"};
  for (std::size_t i = 0; name != nullptr && i < kNames.size(); ++i) {
    if (kNames[i] == name) return static_cast<Target>(i);
  }
  std::fputs("Set SAMPAN_FUZZ_TARGET to description, merged_model, model_file or value_file.\n",
             stderr);
  std::_Exit(2);
}

}  // namespace sampan::fuzz

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace sampan::fuzz;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  set_limits();
  const Target target = chosen_target();
  if (target == Target::kValueFile) {
    read_values(input);
  } else if (target != Target::kDescription) {
    load_model(input);
  } else {
    try {
      run_description(input);
    } catch (const sampan::ModelError&) {
      return 0;  // from fill_slot: a data layer's kind or level has the wrong type
    }
  }
  return 0;
}
