#pragma once

#include <span>
#include <vector>

#include "sampan/base/error.h"
#include "sampan/base/types.h"

namespace sampan {

// Counts as a flat list of numbers, for a checkpoint. One sequence of calls writes them or reads
// them back, so the two cannot disagree. Reading throws FormatError.
class MetricSerializer {
 public:
  MetricSerializer() = default;  // for writing
  explicit MetricSerializer(std::span<const double> saved) : saved_(saved), reading_(true) {}

  const std::vector<double>& written() const { return written_; }

  // Whether a file of Sampan 0.1 ends here, before counts that were added later.
  bool ended() const { return reading_ && saved_.empty(); }

  void require(bool sound) const {
    if (reading_ && !sound) throw FormatError("the saved counts of an evaluator are damaged");
  }

  template <class... Numbers>
  void keep(Numbers&... numbers) {
    (keep_one(numbers), ...);
  }

  // `keep_item` must keep at least one number of each item.
  template <class Item, class Keep>
  void keep_list(std::vector<Item>& items, const Keep& keep_item) {
    Index count = std::ssize(items);
    keep(count);
    require(count >= 0 && count <= std::ssize(saved_));
    items.resize(count);
    for (Item& item : items) keep_item(item);
  }

 private:
  template <class Number>
  void keep_one(Number& number) {
    if (!reading_) {
      written_.push_back(static_cast<double>(number));
      return;
    }
    require(!saved_.empty());
    const double saved = saved_.front();
    saved_ = saved_.subspan(1);
    if constexpr (std::is_integral_v<Number>) {
      require(saved >= (std::is_signed_v<Number> ? -0x1p63 : 0) && saved < 0x1p63);
    }
    number = static_cast<Number>(saved);
  }

  std::vector<double> written_;
  std::span<const double> saved_;
  bool reading_ = false;
};

}  // namespace sampan
