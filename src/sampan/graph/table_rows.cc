#include "sampan/graph/table_rows.h"

#include <algorithm>
#include <iterator>

#include "sampan/backend/accelerator.h"
#include "sampan/base/error.h"

namespace sampan {
namespace {

template <class Wanted>
std::vector<Index> distinct_ids(const Index* ids, Index count, const Wanted& wanted) {
  std::vector<Index> result;
  std::copy_if(ids, ids + count, std::back_inserter(result), wanted);
  std::sort(result.begin(), result.end());
  result.erase(std::unique(result.begin(), result.end()), result.end());
  return result;
}

}  // namespace

void RemoteRows::read(const Index* rows, Index count, Real* out) const {
  const std::scoped_lock lock(mutex_);
  fetch_missing(rows, count);
  for (Index i = 0; i < count; ++i, out += width_) {
    if (rows[i] < 0) {
      std::fill_n(out, width_, Real{0});
    } else {
      std::copy_n(fetched_.at(rows[i]), width_, out);
    }
  }
}

void RemoteRows::fetch_missing(const Index* rows, Index count) const {
  const std::vector<Index> missing =
      distinct_ids(rows, count, [&](Index row) { return row >= 0 && !fetched_.contains(row); });
  if (missing.empty()) return;
  const Array<Real> reply = (*fetcher_)(Array<Index>::copy_of(missing));
  expect(reply.size() == std::ssize(missing) * width_, "a fetch gives the rows that it was asked");
  replies_.push_back(reply);
  for (Index i = 0; i < std::ssize(missing); ++i) fetched_[missing[i]] = &reply[i * width_];
}

void read_rows(const Value& table, const Index* index, Index count, Real* out) {
  if (active_gpu() == nullptr) {
    table.provider->read(index, count, out);
    return;
  }
  const Array<Real> rows(checked_product(count, table.width), nullptr);
  {
    const HostScope host;
    table.provider->read(index, count, rows.data());
  }
  put_reals({rows.begin(), rows.end()}, out);
}

bool is_remote(const Value& table) {
  return dynamic_cast<const RemoteRows*>(table.provider.get()) != nullptr;
}

TableRows::TableRows(const Value& table, const Array<Index>& ids, Range entries)
    : reals_(table.reals), places_(ids), width_(table.width) {
  if (!table.provider) return;
  const auto inside = [&](Index id) { return id >= 0 && id < table.rows; };
  const std::vector<Index> rows = distinct_ids(ids.data() + entries.begin, entries.size(), inside);
  reals_ = Array<Real>(checked_product(std::ssize(rows), width_));
  read_rows(table, rows.data(), std::ssize(rows), reals_.data());
  places_ = Array<Index>(entries.end);
  for (Index e = entries.begin; e < entries.end; ++e) {
    places_[e] =
        inside(ids[e]) ? std::lower_bound(rows.begin(), rows.end(), ids[e]) - rows.begin() : -1;
  }
}

}  // namespace sampan
