#include "sampan/passes/options.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>

#include "sampan/base/error.h"

namespace sampan {

PassOptions PassOptions::from_environment() {
  PassOptions options;
  const std::array<std::pair<std::string_view, bool*>, 6> passes{{{"reorder", &options.reorder},
                                                                  {"hoist", &options.hoist},
                                                                  {"sink", &options.sink},
                                                                  {"fuse", &options.fuse},
                                                                  {"layout", &options.layout},
                                                                  {"in_place", &options.in_place}}};
  const char* setting = std::getenv("SAMPAN_DISABLE_PASSES");
  for (std::string_view rest = setting != nullptr ? setting : ""; !rest.empty();) {
    const std::string_view name = rest.substr(0, rest.find_first_of(", "));
    rest.remove_prefix(std::min(rest.size(), name.size() + 1));
    bool known = name.empty();
    for (const auto& [pass, enabled] : passes) {
      if (name != pass && name != "all") continue;
      *enabled = false;
      known = true;
    }
    if (!known) {
      throw Error(text("SAMPAN_DISABLE_PASSES names '", name,
                       "'; it accepts reorder, hoist, sink, fuse, layout, in_place and all"));
    }
  }
  return options;
}

}  // namespace sampan
