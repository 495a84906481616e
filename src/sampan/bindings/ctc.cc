// The prefix search behind sampan.ctc.

#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <atomic>

#include "sampan/base/error.h"
#include "sampan/base/thread_pool.h"
#include "sampan/bindings/common.h"
#include "sampan/graph/value.h"
#include "sampan/ops/structured/ctc_search.h"

namespace sampan::python {
namespace {

using Results = std::vector<std::pair<std::vector<Index>, double>>;

Results search_rows(const Value& frames, Range rows, Index classes,
                    const ops::PrefixSearch& search) {
  expect(classes > 0 && rows.begin >= 0 && rows.size() >= 0 && rows.end <= frames.size() / classes,
         "a sample lies within the frames");
  expect(search.blank >= 0 && search.blank < classes && search.beam_size > 0 && search.results > 0,
         "a search's settings are checked");
  Results results;
  const Real* first = frames.reals.data() + (rows.begin * classes);
  for (ops::Transcript& found : ops::search_prefixes(first, rows.size(), classes, search)) {
    results.emplace_back(std::move(found.labels), found.score);
  }
  return results;
}

// Thrown on the other threads once the caller's is interrupted.
struct Abandoned : std::exception {};

std::vector<Results> search_all(const Value& frames, const std::vector<Index>& starts,
                                Index classes, Index blank, Index beam_size, Index count,
                                double bonus) {
  expect(!starts.empty(), "starts end with the total");
  std::atomic<bool> interrupted = false;
  ops::PrefixSearch search{
      .blank = blank, .beam_size = beam_size, .results = count, .bonus = bonus};
  search.poll = [&] {
    if (interrupted) throw Abandoned();
    WithoutGil::poll();
  };
  std::vector<Results> results(starts.size() - 1);
  parallel_tasks(std::ssize(results), [&](Index i) {
    try {
      results[i] = search_rows(frames, {starts[i], starts[i + 1]}, classes, search);
    } catch (const PendingError&) {
      interrupted = true;
    } catch (const Abandoned&) {
      return;
    }
  });
  if (interrupted) throw PendingError();
  return results;
}

// Keeps the GIL: the scorer is Python code, which lets other threads and signals in by itself.
Results search_scored(const Value& frames, Index begin, Index end, Index classes, Index blank,
                      Index beam_size, Index count, double bonus, const nb::object& extend,
                      const nb::object& finish) {
  const auto check_signals = [] {
    if (PyErr_CheckSignals() != 0) throw PendingError();
  };
  return search_rows(
      frames, {begin, end}, classes,
      {blank, beam_size, count, bonus,
       [&](Index prefix, Index label) { return nb::cast<double>(extend(prefix, label)); },
       [&](Index prefix) { return nb::cast<double>(finish(prefix)); }, check_signals});
}

}  // namespace

void bind_ctc(nb::module_& module) {
  module.def("search_prefixes", &search_all, nb::call_guard<WithoutGil>());
  module.def("search_scored_prefixes", &search_scored);
}

}  // namespace sampan::python
