#pragma once

#include <functional>
#include <string_view>

#include "sampan/graph/op.h"
#include "sampan/graph/schedule.h"

namespace sampan::ops {

// A way to choose rows. It serves the op and its gradient alike.
struct Selector {
  // Sees the shape of input 0, and the guides as the inputs after it.
  std::function<Selection(const Call&)> choose;
  // The rows chosen for each row of the result, which holds them side by side.
  Index pieces = 1;
  // Otherwise it sees only the guides' shapes.
  bool reads_guides = false;
  // Otherwise each sample of the result takes rows only from that sample of x.
  bool changes_samples = false;
  // It repeats one row over each sample.
  bool expands_samples = false;
  // It takes the first row of each sample, or the last.
  bool takes_first_rows = false;
  bool takes_last_rows = false;
  std::string_view name = "select_rows";
  OpAttributes attributes;
};

// The types of the op if its selector expands samples, or takes their first or last rows.
struct ExpandSamples {};
struct FirstRows {};
struct LastRows {};

// x is dense or ids.
Var select_rows(Var x, const std::vector<Var>& guides, const Type& result, Selector selector);

}  // namespace sampan::ops
