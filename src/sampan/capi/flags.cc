#include "sampan/capi/flags.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cctype>
#include <charconv>
#include <chrono>
#include <limits>
#include <mutex>
#include <string_view>

#include "paddle/main.h"
#include "sampan/base/memory_limit.h"
#include "sampan/base/thread_pool.h"
#include "sampan/capi/status.h"

namespace sampan::capi {
namespace {

using Clock = std::chrono::steady_clock;

constexpr Index kLargestLimit = std::numeric_limits<std::int32_t>::max();
// Classic flags that never change a result.
constexpr std::array<std::string_view, 9> kHarmless{"nouse_gpu",   "gpu_id",        "trainer_count",
                                                    "use_mkldnn",  "rnn_use_batch", "log_dir",
                                                    "logtostderr", "minloglevel",   "v"};

std::atomic<std::uint64_t> chosen_seed = 1;
std::atomic<Index> time_limit_ms = 0;

struct Flags {
  Index threads = 0;
  Index seed = 1;
  Index memory_limit_mb = 0;
  Index time_limit_ms = 0;
};

Index whole(std::string_view name, std::string_view value, Index largest) {
  Index number = 0;
  const auto [stop, error] = std::from_chars(value.data(), value.data() + value.size(), number);
  if (error != std::errc() || stop != value.data() + value.size() || number < 0 ||
      number > largest) {
    fail(kPD_OUT_OF_RANGE, "--", name, " is '", value, "', but must be given as --", name,
         "=N with N from 0 to ", largest);
  }
  return number;
}

bool truth(std::string_view name, std::string_view value) {
  std::string word(value);
  for (char& letter : word)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  for (const char* yes : {"", "1", "t", "true", "y", "yes"}) {
    if (word == yes) return true;
  }
  for (const char* no : {"0", "f", "false", "n", "no"}) {
    if (word == no) return false;
  }
  fail(kPD_OUT_OF_RANGE, "--", name, " is '", value, "', but must be true or false");
}

void read_flag(std::string_view flag, Flags& flags) {
  // Programs pass their own arguments on, so what is no flag is not an error.
  if (!flag.starts_with('-')) return;
  flag.remove_prefix(flag.starts_with("--") ? 2 : 1);
  const std::string_view name = flag.substr(0, flag.find('='));
  const std::string_view value = flag.substr(std::min(name.size() + 1, flag.size()));
  if (name == "use_gpu") {
    refuse_gpu(truth(name, value));
  } else if (name == "threads") {
    flags.threads = whole(name, value, kMaxThreads);
  } else if (name == "seed") {
    flags.seed = whole(name, value, std::numeric_limits<Index>::max());
  } else if (name == "memory_limit_mb") {
    flags.memory_limit_mb = whole(name, value, kLargestLimit);
  } else if (name == "time_limit_ms") {
    flags.time_limit_ms = whole(name, value, kLargestLimit);
  } else if (std::find(kHarmless.begin(), kHarmless.end(), name) == kHarmless.end()) {
    show(text("paddle_init: --", name, " has no effect; the flags that do are --threads, --seed, ",
              "--memory_limit_mb and --time_limit_ms"));
  }
}

void initialise(int count, char** arguments) {
  static std::mutex mutex;
  static bool done = false;
  const std::scoped_lock lock(mutex);
  if (done) return;
  if (count < 0) fail(kPD_OUT_OF_RANGE, "argc is ", count, ", but must be 0 or more");
  required(arguments, count, "argv");
  Flags flags;
  for (int i = 0; i < count; ++i) read_flag(required(arguments[i], "an item of argv"), flags);
  set_thread_count(static_cast<int>(flags.threads));
  limit_buffer_memory(flags.memory_limit_mb << 20);
  chosen_seed =
      flags.seed != 0 ? flags.seed : std::chrono::system_clock::now().time_since_epoch().count();
  time_limit_ms = flags.time_limit_ms;
  done = true;
}

}  // namespace

std::uint64_t seed() { return chosen_seed; }

std::function<void()> deadline() {
  const Index limit = time_limit_ms;
  if (limit == 0) return nullptr;
  return [limit, end = Clock::now() + std::chrono::milliseconds(limit)] {
    if (Clock::now() > end) throw Error(text("the run passed the time limit of ", limit, " ms"));
  };
}

}  // namespace sampan::capi

paddle_error paddle_init(int argc, char** argv) {
  return sampan::capi::guarded([&] { sampan::capi::initialise(argc, argv); });
}

paddle_error paddle_init_thread() { return kPD_NO_ERROR; }
