#include "sampan/capi/inputs.h"

#include <algorithm>

namespace sampan::capi {
namespace {

template <class... Parts>
[[noreturn]] void refuse(const LayerSpec& layer, const Parts&... parts) {
  throw DataError(text("data layer '", layer.name, "': ", parts...));
}

std::vector<Index> offsets_of(const LayerSpec& layer, const Argument& slot, int level, Index rows) {
  const std::span<const int> offsets = slot.starts[level]->items;
  check_offsets(offsets, rows,
                text("data layer '", layer.name, "': the level-", level, " offsets"));
  return {offsets.begin(), offsets.end()};
}

// Both levels count rows, so an empty sub-sequence between two samples could be in either. It goes
// to the later one.
StructurePtr nested(const LayerSpec& layer, const std::vector<Index>& starts,
                    std::vector<Index> part_starts) {
  std::vector<Index> first_parts;
  first_parts.reserve(starts.size());
  auto part = part_starts.begin();
  for (const Index start : starts) {
    part = std::lower_bound(part, part_starts.end(), start);
    if (*part != start) {
      refuse(layer, "a sequence starts at row ", start, ", but no sub-sequence does; each level-0 ",
             "offset must also be a level-1 offset");
    }
    first_parts.push_back(part - part_starts.begin());
  }
  if (starts.size() == 1 && part_starts.size() > 1)
    refuse(layer, "it has sub-sequences, but no sequence");
  first_parts.back() = std::ssize(part_starts) - 1;
  return Structure::nested(std::move(first_parts), std::move(part_starts));
}

StructurePtr structure_of(const LayerSpec& layer, const Argument& slot, Index rows) {
  if (slot.starts[1] && !slot.starts[0])
    refuse(layer, "it has level-1 offsets, but none of level 0");
  const int level = slot.starts[1] ? 2 : static_cast<int>(slot.starts[0] != nullptr);
  const Index declared = layer.attrs.integer("level", level);
  if (declared != level) {
    refuse(layer, "the slot has ", level, " levels of offsets, but the layer takes ", declared,
           "; see paddle_arguments_set_sequence_start_pos");
  }
  if (level == 0) return Structure::flat(rows);
  std::vector<Index> starts = offsets_of(layer, slot, 0, rows);
  if (level == 1) return Structure::sequences(std::move(starts));
  return nested(layer, starts, offsets_of(layer, slot, 1, rows));
}

Value read_ids(const LayerSpec& layer, const Argument& slot) {
  const std::span<const int> ids = slot.ids->items;
  Value value = Value::id_column(structure_of(layer, slot, std::ssize(ids)));
  value.allocate();
  // Where no kind is declared, the size need not be the number of ids: labels often have size 1.
  const bool bounded = layer.attrs.has("kind");
  for (Index row = 0; row < value.rows; ++row) {
    const Index id = value.ids[row] = ids[row];
    if (id < 0 || (bounded && id >= layer.size)) {
      refuse(layer, "sample ", value.batch_sample(row), " has the id ", id,
             ", but the layer takes ids from 0 to ", layer.size - 1);
    }
  }
  return value;
}

// A layer that declares its height and width keeps them.
Dims image_dims(const LayerSpec& layer, const Argument& slot) {
  const Index width = slot.value->width;
  if (slot.frame_height == 0 || layer.attrs.has("height")) {
    if (width != layer.size)
      refuse(layer, "the matrix has the width ", width, ", but the layer takes ", layer.size);
    return {};
  }
  if (slot.value->storage != Matrix::Storage::kDense)
    refuse(layer, "it has a frame shape, but a sparse matrix");
  if (width == 0 || width % slot.frame_height != 0 ||
      width / slot.frame_height % slot.frame_width != 0) {
    refuse(layer, "the matrix has the width ", width, ", which is no whole number of frames of ",
           slot.frame_height, " by ", slot.frame_width);
  }
  return {width / slot.frame_height / slot.frame_width, 1, slot.frame_height, slot.frame_width};
}

Value read_matrix(const LayerSpec& layer, const Argument& slot) {
  const Matrix& matrix = *slot.value;
  const Dims dims = image_dims(layer, slot);
  Value value = Value::dense(structure_of(layer, slot, matrix.height), matrix.width);
  value.dims = dims;
  if (matrix.storage == Matrix::Storage::kDense) {
    value.reals = Array<Real>::copy_of({matrix.reals.begin(), matrix.reals.end()});
    return value;
  }
  value.kind = Kind::kSparse;
  value.reals = matrix.reals;
  value.entry_starts = matrix.entry_starts;
  value.ids = matrix.columns;
  return value;
}

Value read_slot(const LayerSpec& layer, const Argument& slot) {
  const bool takes_ids =
      layer.attrs.has("kind") ? layer.attrs.string("kind") == "index" : !slot.value;
  if (takes_ids && !slot.ids) refuse(layer, "the slot has a matrix, but the layer takes ids");
  if (!takes_ids && !slot.value) refuse(layer, "the slot has ids, but the layer takes a matrix");
  return takes_ids ? read_ids(layer, slot) : read_matrix(layer, slot);
}

}  // namespace

Batch read_batch(std::span<const LayerSpec* const> inputs, const std::vector<Argument>& slots) {
  if (slots.size() != inputs.size()) {
    std::string names;
    for (const LayerSpec* input : inputs) names += text(names.empty() ? "" : ", ", input->name);
    throw DataError(
        text("the input has ", slots.size(), " slots, but needs ", inputs.size(), ": ", names));
  }
  Batch batch;
  for (std::size_t i = 0; i < slots.size(); ++i) {
    if (!slots[i].value && !slots[i].ids) continue;
    Value value = read_slot(*inputs[i], slots[i]);
    if (!batch.empty()) {
      const auto& [name, other] = *batch.begin();
      if (other.structure->samples() != value.structure->samples()) {
        refuse(*inputs[i], "it has ", value.structure->samples(), " samples, but '", name, "' has ",
               other.structure->samples());
      }
    }
    batch.emplace(inputs[i]->name, std::move(value));
  }
  return batch;
}

}  // namespace sampan::capi
