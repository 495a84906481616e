#pragma once

#include "sampan/backend/window.h"
#include "sampan/graph/attributes.h"
#include "sampan/graph/call.h"

// The shapes of ops that slide a window over images.

namespace sampan::ops {

// Depth, height and width.
using Extent = std::array<Index, 3>;

// "4 x 9", with the depth in front unless that is 1.
std::string extent_text(Extent size);

// What a layer says of its input and its window.
struct Sliding {
  // How the last window meets the edge. A transposed window spreads each pixel over the result.
  enum class Edge : char { kFloor, kCeiling, kTransposed };

  Index channels = 0;
  Extent declared;
  Window window;  // without input and output sizes
  Edge edge = Edge::kFloor;

  // The images of that input: those of the batch if their size varies, or else as declared.
  Extent extent(const Call& call, int input) const;
  // The extent of the result, where an axis that the window does not fit has less than 1.
  Extent slide(Extent input) const;
  // The same for that input; throws unless the window fits.
  Extent slide(const Call& call, int input) const;
  // The complete window. If it is transposed, its input size is that of the result.
  Window placed(Extent input) const;
  // Of a result with that many channels.
  Type result_type(Var x, Index result_channels) const;
};

// Adds a list for each field of the window, with an entry for each axis.
OpAttributes with_window(OpAttributes attributes, const Window& window);

// The shape of images with the rows of `like`.
Value images_like(const Value& like, Index channels, Extent extent);

}  // namespace sampan::ops
