#include "sampan/base/machine.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#ifdef __linux__
#include <sched.h>
#include <sys/sysinfo.h>
#endif

namespace sampan {
namespace {

// Empty if the file cannot be read.
std::string read_small_file(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "re");
  if (file == nullptr) return {};
  std::string content(8192, '\0');
  content.resize(std::fread(content.data(), 1, content.size(), file));
  std::fclose(file);
  return content;
}

// 0 for "max", -1 and anything else that is no limit.
Index parse_limit(const std::string& word) {
  return std::max<Index>(0, std::strtoll(word.c_str(), nullptr, 10));
}

Index tighter(Index a, Index b) { return a == 0 || b == 0 ? std::max(a, b) : std::min(a, b); }

Index quota_cores(Index quota, Index period) { return period == 0 ? 0 : divide_up(quota, period); }

void apply_group(const std::string& folder, ControlGroupLimits& limits) {
  const auto number = [&](const char* name) { return parse_limit(read_small_file(folder + name)); };
  const std::string quota = read_small_file(folder + "/cpu.max");
  const Index period = parse_limit(quota.substr(quota.find(' ') + 1));
  limits.cores = tighter(limits.cores, quota_cores(parse_limit(quota), period));
  limits.cores =
      tighter(limits.cores, quota_cores(number("/cpu.cfs_quota_us"), number("/cpu.cfs_period_us")));
  limits.memory_bytes = tighter(limits.memory_bytes, number("/memory.max"));
  limits.memory_bytes = tighter(limits.memory_bytes, number("/memory.limit_in_bytes"));
}

// A line is "number:controllers:path", and v2 names no controllers.
void apply_membership(const std::string& root, std::string_view line, ControlGroupLimits& limits) {
  line.remove_prefix(line.find(':') + 1);
  const std::size_t colon = line.find(':');
  if (colon == std::string_view::npos) return;
  const std::string controllers(line.substr(0, colon));
  const std::string listed = "," + controllers + ",";
  if (!controllers.empty() && listed.find(",cpu,") == std::string::npos &&
      listed.find(",memory,") == std::string::npos) {
    return;
  }
  const std::string mount = root + "/sys/fs/cgroup/" + controllers;
  std::string_view path = line.substr(colon + 1);
  while (path.starts_with('/')) {
    apply_group(mount + std::string(path), limits);
    path = path.substr(0, path.rfind('/'));
  }
  apply_group(mount, limits);
}

}  // namespace

ControlGroupLimits control_group_limits(const std::string& root) {
  ControlGroupLimits limits;
  const std::string lines = read_small_file(root + "/proc/self/cgroup");
  for (std::size_t begin = 0; begin < lines.size();) {
    const std::size_t end = std::min(lines.find('\n', begin), lines.size());
    apply_membership(root, std::string_view(lines).substr(begin, end - begin), limits);
    begin = end + 1;
  }
  return limits;
}

Index usable_cores() {
  Index cores = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
  std::array<cpu_set_t, 8> mask{};  // one set holds only 1024 cores
  if (sched_getaffinity(0, sizeof(mask), mask.data()) == 0) {
    cores = CPU_COUNT_S(sizeof(mask), mask.data());
  }
#endif
  return tighter(std::max<Index>(cores, 1), control_group_limits().cores);
}

Index usable_memory_bytes() {
  const Index physical = static_cast<Index>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  Index bytes = tighter(physical, control_group_limits().memory_bytes);
#ifdef __linux__
  struct sysinfo machine{};
  if (sysinfo(&machine) == 0) bytes += static_cast<Index>(machine.totalswap) * machine.mem_unit;
#endif
  return bytes;
}

}  // namespace sampan
