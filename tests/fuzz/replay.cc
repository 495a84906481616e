// Stands in for libFuzzer: runs each file, and then seeded mutations of it.
// usage: fuzz_loaders SEED MUTATIONS LATEST FILE...
// Each input is first written to LATEST, where the one that ended the process is then found.

#include <sys/time.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "fuzz.h"
#include "sampan/base/checksum.h"
#include "sampan/base/file.h"

namespace {

// Of CPU time, so that a busy machine is not taken for a hang. SIGPROF then ends the process.
constexpr itimerval kPatience{.it_value = {.tv_sec = 30}};

void run(const std::string& input, std::FILE* latest) {
  if (std::fseek(latest, 0, SEEK_SET) != 0) std::abort();
  std::fwrite(input.data(), 1, input.size(), latest);
  if (std::fflush(latest) != 0 || ftruncate(fileno(latest), input.size()) != 0) std::abort();
  // Of the exact size, so that the sanitizer sees a read past the end.
  const std::vector<std::uint8_t> bytes(input.begin(), input.end());
  setitimer(ITIMER_PROF, &kPatience, nullptr);
  LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const char*
__asan_default_options() {  // NOLINT(readability-identifier-naming)
  return "max_allocation_size_mb=256:quarantine_size_mb=16:malloc_context_size=5";
}

int main(int argc, char** argv) try {
  std::FILE* latest = argc > 4 ? std::fopen(argv[3], "wb") : nullptr;
  if (latest == nullptr) {
    std::fprintf(stderr, "usage: %s SEED MUTATIONS LATEST FILE...\n", argv[0]);
    return 2;
  }
  const std::uint64_t seed = std::strtoull(argv[1], nullptr, 10);
  const std::uint64_t mutations = std::strtoull(argv[2], nullptr, 10);
  for (int file = 4; file < argc; ++file) {
    sampan::ByteSource source = sampan::ByteSource::open(argv[file]);
    std::string input(source.remaining(), ' ');
    source.read(input.data(), input.size());
    run(input, latest);
    // By the input itself, so that a new file changes the mutations of no other.
    const std::uint64_t first = (seed << 48) + (std::uint64_t{sampan::crc32(input)} << 16);
    for (std::uint64_t i = 0; i < mutations; ++i)
      run(sampan::fuzz::mutated(input, first + i), latest);
  }
  std::fclose(latest);
  std::puts(sampan::text((argc - 4) * (mutations + 1), " inputs").c_str());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
