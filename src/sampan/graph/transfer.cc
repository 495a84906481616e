#include "sampan/graph/transfer.h"

#include "sampan/graph/op.h"

namespace sampan {

Value moved_to(const Accelerator* gpu, const Value& value) {
  Value result = value;
  if (value.kind == Kind::kSparse || gpu_of(value.reals) == gpu) return result;
  result.reals = moved_to(gpu, value.reals);
  result.packs = nullptr;
  return result;
}

void compute_on_host(Call& call) {
  const Op& op = *call.node->op;
  const HostScope host;
  Context context = *call.context;
  context.backend = context.options->backend;
  Call moved{
      .context = &context, .node = call.node, .inputs = call.inputs, .outputs = call.outputs};
  std::vector<Value> copies(call.inputs.size());
  for (int i = 0; i < call.input_count(); ++i) {
    if (!call.has(i) || !op.reads_data(i)) continue;
    copies[i] = moved_to(nullptr, call.in(i));
    moved.inputs[i] = &copies[i];
  }
  for (Value* output : call.outputs) *output = Value();
  op.compute(moved);
}

}  // namespace sampan
