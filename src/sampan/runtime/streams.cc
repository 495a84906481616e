#include "sampan/runtime/streams.h"

#include <atomic>
#include <thread>

#include "sampan/base/single_thread.h"
#include "sampan/base/thread_pool.h"

namespace sampan {

std::vector<std::vector<LayerResult>> forward_in_streams(const Network& network,
                                                         const Request& request,
                                                         std::span<const Batch> batches,
                                                         const ParameterSet& parameters,
                                                         const RunOptions& options) {
  std::vector<std::vector<LayerResult>> outputs(batches.size());
  if (batches.empty()) return outputs;
  // All threads share one batch first. Otherwise each would pack a copy of the weights.
  outputs.back() = network.forward(request, batches.back(), parameters, options).outputs();

  RunOptions unpolled = options;
  unpolled.poll = nullptr;
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<bool> failed = false;
  parallel_tasks(std::ssize(batches) - 1, [&](Index i) {
    if (failed) return;
    const SingleThreadScope alone;
    const RunOptions& own = std::this_thread::get_id() == caller ? options : unpolled;
    try {
      outputs[i] = network.forward(request, batches[i], parameters, own).outputs();
    } catch (...) {
      failed = true;
      throw;
    }
  });
  return outputs;
}

}  // namespace sampan
