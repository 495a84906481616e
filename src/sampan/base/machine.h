#pragma once

#include <string>

#include "sampan/base/types.h"

namespace sampan {

// The tightest limits of a control group (v1 or v2) and its ancestors. 0 is no limit.
struct ControlGroupLimits {
  Index cores = 0;  // the CPU quota, rounded up
  Index memory_bytes = 0;
};

// `root` stands for "/" in the paths that are read: /proc/self/cgroup and /sys/fs/cgroup.
ControlGroupLimits control_group_limits(const std::string& root = "");

// The cores that the affinity mask and the control group allow; at least 1.
Index usable_cores();

// The memory that the machine and the control group allow, swap included.
Index usable_memory_bytes();

}  // namespace sampan
