#include "sampan/base/machine.h"

#include <doctest/doctest.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

namespace sampan::test {
namespace {

// A temporary folder that stands for "/".
class FakeRoot {
 public:
  FakeRoot() { REQUIRE(mkdtemp(path_.data()) != nullptr); }
  ~FakeRoot() {
    for (; !created_.empty(); created_.pop_back()) std::remove(created_.back().c_str());
    rmdir(path_.c_str());
  }

  void write(const std::string& name, const char* content) {
    for (auto slash = name.find('/', 1); slash != std::string::npos;
         slash = name.find('/', slash + 1)) {
      const std::string folder = path_ + name.substr(0, slash);
      if (mkdir(folder.c_str(), 0700) == 0) created_.push_back(folder);
    }
    std::FILE* file = std::fopen(created_.emplace_back(path_ + name).c_str(), "w");
    REQUIRE(file != nullptr);
    std::fputs(content, file);
    std::fclose(file);
  }

  ControlGroupLimits limits() const { return control_group_limits(path_); }

 private:
  std::string path_ = P_tmpdir "/sampan-XXXXXX";
  std::vector<std::string> created_;
};

TEST_CASE("control groups v2 give the tightest limits among the ancestors") {
  FakeRoot root;
  root.write("/proc/self/cgroup", "0::/pod/job\n");
  root.write("/sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
  root.write("/sys/fs/cgroup/pod/job/memory.max", "5000\n");
  root.write("/sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  root.write("/sys/fs/cgroup/pod/memory.max", "max\n");
  root.write("/sys/fs/cgroup/memory.max", "9000\n");
  CHECK(root.limits().cores == 3);
  CHECK(root.limits().memory_bytes == 5000);
}

TEST_CASE("control groups v1 are found at the top of a container's mounts") {
  FakeRoot root;
  root.write("/proc/self/cgroup", "5:memory:/docker/a\n4:cpuset:/\n3:cpu,cpuacct:/docker/a\n");
  root.write("/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  root.write("/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  root.write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "7000\n");
  CHECK(root.limits().cores == 1);
  CHECK(root.limits().memory_bytes == 7000);
}

TEST_CASE("missing or damaged control groups set no limit") {
  FakeRoot root;
  CHECK(root.limits().cores == 0);
  root.write("/proc/self/cgroup", "nonsense\n\n0::/");
  root.write("/sys/fs/cgroup/cpu.max", "-1 0");
  CHECK(root.limits().cores == 0);
  CHECK(root.limits().memory_bytes == 0);
  CHECK(usable_cores() >= 1);
  CHECK(usable_memory_bytes() > 0);
}

}  // namespace
}  // namespace sampan::test
