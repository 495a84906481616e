#include "paddle/gradient_machine.h"

#include "sampan/capi/machine.h"

using namespace sampan;
using namespace sampan::capi;

namespace {

std::string_view bytes_of(const void* data, Index size, const char* what) {
  required(data, what);
  if (size < 0)
    fail(kPD_OUT_OF_RANGE, "the size of ", what, " is ", size, ", but must be 0 or more");
  return {static_cast<const char*>(data), static_cast<std::size_t>(size)};
}

void create(paddle_gradient_machine* target, FunctionRef<Model()> make) {
  required(target, "the place for the new machine");
  *target = wrap(Machine(make()));
}

const Model& model_of(paddle_gradient_machine machine) { return unwrap<Machine>(machine).model(); }

void give_names(const std::vector<const char*>& list, const char* const** names, uint64_t* count) {
  required(names, "names");
  *required(count, "count") = list.size();
  *names = list.data();
}

}  // namespace

paddle_error paddle_gradient_machine_create_for_inference(paddle_gradient_machine* machine,
                                                          const void* description, int size) {
  return guarded([&] {
    create(machine,
           [&] { return Model::from_description(bytes_of(description, size, "the description")); });
  });
}

paddle_error paddle_gradient_machine_create_for_inference_with_parameters(
    paddle_gradient_machine* machine, const void* model, uint64_t size) {
  return guarded([&] {
    create(machine, [&] {
      return Model::from_bytes(bytes_of(model, checked_size(size, "the size"), "the model"));
    });
  });
}

paddle_error paddle_gradient_machine_create_from_file(paddle_gradient_machine* machine,
                                                      const char* path) {
  return guarded(
      [&] { create(machine, [&] { return Model::from_file(required(path, "the path")); }); });
}

paddle_error paddle_gradient_machine_create_shared_param(paddle_gradient_machine origin,
                                                         const void* description, int size,
                                                         paddle_gradient_machine* copy) {
  return guarded([&] {
    create(copy, [&] {
      const Model& model = model_of(origin);
      if (description == nullptr) return model;
      return model.with_description(bytes_of(description, size, "the description"));
    });
  });
}

paddle_error paddle_gradient_machine_create_with_precision(paddle_gradient_machine origin,
                                                           const char* precision,
                                                           paddle_gradient_machine* copy) {
  return guarded([&] {
    create(copy,
           [&] { return model_of(origin).with_precision(required(precision, "the precision")); });
  });
}

paddle_error paddle_gradient_machine_destroy(paddle_gradient_machine machine) {
  return guarded([&] { destroy<Machine>(machine); });
}

paddle_error paddle_gradient_machine_load_parameter_from_disk(paddle_gradient_machine machine,
                                                              const char* folder) {
  return guarded([&] { model_of(machine).weights->load(required(folder, "the folder")); });
}

paddle_error paddle_gradient_machine_randomize_param(paddle_gradient_machine machine) {
  return guarded([&] { model_of(machine).weights->randomize(); });
}

paddle_error paddle_gradient_machine_save(paddle_gradient_machine machine, const char* path) {
  return guarded([&] { model_of(machine).save(required(path, "the path")); });
}

paddle_error paddle_gradient_machine_forward(paddle_gradient_machine machine, paddle_arguments in,
                                             paddle_arguments out, bool is_train) {
  return guarded([&] {
    std::vector<Argument>& outputs = unwrap<Arguments>(out).slots;
    outputs = unwrap<Machine>(machine).forward(unwrap<Arguments>(in).slots,
                                               is_train ? Mode::kTrain : Mode::kTest);
  });
}

paddle_error paddle_gradient_machine_forward_layers(paddle_gradient_machine machine,
                                                    paddle_arguments in, const char* const* layers,
                                                    uint64_t count, paddle_arguments out) {
  return guarded([&] {
    std::vector<Argument>& outputs = unwrap<Arguments>(out).slots;
    required(layers, checked_size(count, "the count"), "layers");
    std::vector<std::string> names;
    names.reserve(count);
    for (uint64_t i = 0; i < count; ++i) names.emplace_back(required(layers[i], "a layer's name"));
    outputs =
        unwrap<Machine>(machine).forward_layers(unwrap<Arguments>(in).slots, std::move(names));
  });
}

paddle_error paddle_gradient_machine_get_layer_output(paddle_gradient_machine machine,
                                                      const char* layer, paddle_arguments out) {
  return guarded([&] {
    std::vector<Argument>& outputs = unwrap<Arguments>(out).slots;
    outputs.push_back(unwrap<Machine>(machine).layer_output(required(layer, "the layer's name")));
  });
}

paddle_error paddle_gradient_machine_get_input_names(paddle_gradient_machine machine,
                                                     const char* const** names, uint64_t* count) {
  return guarded([&] { give_names(model_of(machine).definition->input_names(), names, count); });
}

paddle_error paddle_gradient_machine_get_output_names(paddle_gradient_machine machine,
                                                      const char* const** names, uint64_t* count) {
  return guarded([&] { give_names(model_of(machine).definition->output_names(), names, count); });
}

paddle_error paddle_gradient_machine_get_metadata(paddle_gradient_machine machine,
                                                  const char** json) {
  return guarded(
      [&] { *required(json, "json") = model_of(machine).definition->metadata().c_str(); });
}
