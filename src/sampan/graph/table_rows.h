#pragma once

#include <functional>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "sampan/graph/value.h"

// Reading rows of a table that other processes hold.

namespace sampan {

// Returns these rows, which rise and lie in the table, one after the other. Any thread may call it.
using RowFetcher = std::function<Array<Real>(const Array<Index>& rows)>;

// A remote table as one run sees it: each row is fetched once, so that the backward pass reads what
// the forward pass did, whatever other trainers do in between.
class RemoteRows final : public RowProvider {
 public:
  RemoteRows(std::shared_ptr<const RowFetcher> fetcher, Index width)
      : fetcher_(std::move(fetcher)), width_(width) {}

  void read(const Index* rows, Index count, Real* out) const override;

 private:
  void fetch_missing(const Index* rows, Index count) const;

  std::shared_ptr<const RowFetcher> fetcher_;
  Index width_;
  mutable std::mutex mutex_;  // guards the rest
  mutable std::vector<Array<Real>> replies_;
  mutable std::unordered_map<Index, const Real*> fetched_;
};

// Reads rows from the table's provider into memory of the active device.
void read_rows(const Value& table, const Index* index, Index count, Real* out);

// Each read of such a table is a round trip, so an op should make one and not one for each thread.
bool is_remote(const Value& table);

// The rows that some entries of `ids` name: in place if the table is at hand, or else read from its
// provider and numbered afresh. An id outside the table names no row, and is the caller's to
// refuse.
class TableRows {
 public:
  TableRows(const Value& table, const Array<Index>& ids, Range entries);

  const Real* data() const { return reals_.data(); }
  // For each of the entries, its row in data(), or -1.
  const Index* places() const { return places_.data(); }
  const Real* row_of(Index entry) const { return data() + (places_[entry] * width_); }

 private:
  Array<Real> reals_;
  Array<Index> places_;
  Index width_;
};

}  // namespace sampan
