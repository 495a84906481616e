#include "paddle/arguments.h"

#include "sampan/capi/argument.h"

using namespace sampan;
using namespace sampan::capi;

namespace {

constexpr Index kMaxSlots = Index{1} << 20;

Argument& slot_of(paddle_arguments arguments, uint64_t number) {
  std::vector<Argument>& slots = unwrap<Arguments>(arguments).slots;
  if (number >= slots.size()) {
    fail(kPD_OUT_OF_RANGE, "there is no slot ", std::to_string(number), " in a list of ",
         slots.size());
  }
  return slots[number];
}

std::shared_ptr<Vector>& starts_of(Argument& slot, uint32_t level) {
  if (level >= slot.starts.size()) {
    fail(kPD_OUT_OF_RANGE, "the level is ", level, ", but must be 0 or 1");
  }
  return slot.starts[level];
}

}  // namespace

paddle_arguments paddle_arguments_create_none() {
  return created([] { return wrap(Arguments{}); });
}

paddle_error paddle_arguments_destroy(paddle_arguments arguments) {
  return guarded([&] { destroy<Arguments>(arguments); });
}

paddle_error paddle_arguments_get_size(paddle_arguments arguments, uint64_t* size) {
  return guarded([&] { *required(size, "size") = unwrap<Arguments>(arguments).slots.size(); });
}

paddle_error paddle_arguments_resize(paddle_arguments arguments, uint64_t size) {
  return guarded([&] {
    std::vector<Argument>& slots = unwrap<Arguments>(arguments).slots;
    if (size > kMaxSlots) {
      fail(kPD_OUT_OF_RANGE, "the size is ", std::to_string(size), ", but must be at most ",
           kMaxSlots);
    }
    slots.resize(size);
  });
}

paddle_error paddle_arguments_set_value(paddle_arguments arguments, uint64_t slot,
                                        paddle_matrix matrix) {
  return guarded([&] { slot_of(arguments, slot).value = target_of<MatrixReference>(matrix); });
}

paddle_error paddle_arguments_get_value(paddle_arguments arguments, uint64_t slot,
                                        paddle_matrix matrix) {
  return guarded([&] { unwrap<MatrixReference>(matrix).target = slot_of(arguments, slot).value; });
}

paddle_error paddle_arguments_set_ids(paddle_arguments arguments, uint64_t slot,
                                      paddle_ivector ids) {
  return guarded([&] { slot_of(arguments, slot).ids = target_of<VectorReference>(ids); });
}

paddle_error paddle_arguments_get_ids(paddle_arguments arguments, uint64_t slot,
                                      paddle_ivector ids) {
  return guarded([&] { unwrap<VectorReference>(ids).target = slot_of(arguments, slot).ids; });
}

paddle_error paddle_arguments_get_prob(paddle_arguments arguments, uint64_t slot,
                                       paddle_matrix matrix) {
  return guarded([&] { unwrap<MatrixReference>(matrix).target = slot_of(arguments, slot).prob; });
}

paddle_error paddle_arguments_set_frame_shape(paddle_arguments arguments, uint64_t slot,
                                              uint64_t height, uint64_t width) {
  return guarded([&] {
    Argument& found = slot_of(arguments, slot);
    const Index rows = checked_size(height, "the height");
    const Index columns = checked_size(width, "the width");
    if ((rows == 0) != (columns == 0)) {
      fail(kPD_OUT_OF_RANGE, "the frame is ", rows, " by ", columns,
           ", but both or neither must be 0");
    }
    found.frame_height = rows;
    found.frame_width = columns;
  });
}

paddle_error paddle_arguments_set_sequence_start_pos(paddle_arguments arguments, uint64_t slot,
                                                     uint32_t level, paddle_ivector starts) {
  return guarded(
      [&] { starts_of(slot_of(arguments, slot), level) = target_of<VectorReference>(starts); });
}

paddle_error paddle_arguments_get_sequence_start_pos(paddle_arguments arguments, uint64_t slot,
                                                     uint32_t level, paddle_ivector starts) {
  return guarded(
      [&] { unwrap<VectorReference>(starts).target = starts_of(slot_of(arguments, slot), level); });
}
