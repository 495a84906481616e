#pragma once

namespace sampan {

// Switching a pass off changes speed and rounding, and nothing else.
struct PassOptions {
  bool reorder = true;
  bool hoist = true;
  bool sink = true;
  bool fuse = true;
  bool layout = true;
  bool in_place = true;

  static PassOptions none() { return {false, false, false, false, false, false}; }
  // All but those in SAMPAN_DISABLE_PASSES, a list such as "hoist,fuse" or "all". Throws Error for
  // an unknown name.
  static PassOptions from_environment();
};

}  // namespace sampan
