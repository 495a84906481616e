#pragma once

#include <cstdint>
#include <functional>

namespace sampan::capi {

// The seed that paddle_init set.
std::uint64_t seed();

// A poll for a run that starts now: it throws once the time limit has passed. Null if there is
// none.
std::function<void()> deadline();

}  // namespace sampan::capi
