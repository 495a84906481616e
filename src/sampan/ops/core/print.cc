#include "sampan/ops/core/print.h"

#include "sampan/base/error.h"
#include "sampan/graph/op.h"

namespace sampan::ops {
namespace {

template <class T>
std::string listed(const T* items, Index count) {
  std::string line;
  for (Index i = 0; i < count; ++i) line += text(i == 0 ? "" : " ", items[i]);
  return line;
}

std::string starts_line(const char* title, const std::vector<Index>& starts) {
  return text("\n", title, ": ", listed(starts.data(), static_cast<Index>(starts.size())));
}

class PrintOp final : public Op {
 public:
  explicit PrintOp(std::string format)
      : Op("print", {.per_step = true, .differentiable = false, .host_memory = true}),
        format_(std::move(format)) {}

  void compute(Call& call) const override {
    std::string line;
    std::size_t done = 0;
    for (const Value* value : call.inputs) {
      const std::size_t place = format_.find("%s", done);
      if (place == std::string::npos) break;
      line += text(format_.substr(done, place - done), rows_text(*value), structure_text(*value));
      done = place + 2;
    }
    call.context->effects->log.push_back(line + format_.substr(done));
  }

 private:
  std::string format_;
};

}  // namespace

std::string rows_text(const Value& value) {
  if (value.kind == Kind::kIds) return text("\nids: ", listed(value.ids.data(), value.size()));
  std::string lines;
  for (Index r = 0; r < value.rows; ++r) {
    lines += '\n';
    if (value.kind == Kind::kDense) {
      lines += listed(value.row(r), value.width);
      continue;
    }
    const Range entries = value.entries_of(r);
    for (Index e = entries.begin; e < entries.end; ++e) {
      lines += text(e == entries.begin ? "" : ", ", value.ids[e], " : ", value.reals[e]);
    }
  }
  return lines;
}

std::string structure_text(const Value& value) {
  const int level = value.structure ? value.structure->level() : 0;
  std::string lines;
  if (level > 0) lines += starts_line("sequence starts", value.structure->starts());
  if (level > 1) lines += starts_line("sub-sequence starts", value.structure->inner_starts());
  return lines;
}

void print(const std::vector<Var>& inputs, std::string format) {
  inputs[0].graph->add(std::make_unique<PrintOp>(std::move(format)), inputs, {});
}

}  // namespace sampan::ops
