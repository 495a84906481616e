#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sampan/runtime/network.h"

namespace sampan {

// For messages: auc evaluator 'area' (train.py:12)
std::string evaluator_title(const LayerSpec& spec);

// An evaluator's inputs for one batch, by role. An input of the wrong kind is a ModelError, and a
// wrong sample a DataError.
class EvaluatorInputs {
 public:
  EvaluatorInputs(const LayerSpec& spec, const std::vector<LayerResult>& results);

  bool has(std::string_view role) const { return spec_.find_role(role) >= 0; }
  const LayerResult& result(std::string_view role) const;
  // The layer's value, or else its ids.
  const Value& any(std::string_view role) const;
  const Value& dense(std::string_view role) const;
  // Dense, with no NaN, which no ranking could show.
  const Value& scores(std::string_view role) const;
  // Dense, with one number in each row.
  const Value& column(std::string_view role) const;
  const Value& ids(std::string_view role) const;
  // One whole number for each row of `like`: ids, or a column that holds them.
  std::vector<Index> whole_numbers(std::string_view role, const Value& like) const;
  // One for each row of `like`; all 1 if there is no weight.
  std::vector<double> weights(const Value& like) const;

  // `like` is the value of the role "input".
  void require_same_rows(std::string_view role, const Value& value, const Value& like) const;
  void require_sequence(std::string_view role, const Value& value) const;
  void require_ids_below(std::string_view role, const Value& value, Index limit) const;

  // "<title>: its <role> '<layer>' <is>, but must <must>"
  [[noreturn]] void refuse(std::string_view role, const std::string& is,
                           const std::string& must) const;
  [[noreturn]] void refuse_row(std::string_view role, const Value& value, Index row, double number,
                               const std::string& must) const;

 private:
  std::size_t position(std::string_view role) const;
  std::string subject(std::string_view role) const;

  const LayerSpec& spec_;
  const std::vector<LayerResult>& results_;
};

// part / whole, or `otherwise` if the whole is 0.
inline double ratio(double part, double whole, double otherwise = 0) {
  return whole == 0 ? otherwise : part / whole;
}

inline double f1_score(double precision, double recall) {
  return ratio(2 * precision * recall, precision + recall);
}

}  // namespace sampan
