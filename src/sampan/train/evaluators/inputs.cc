#include "sampan/train/evaluators/inputs.h"

#include <cmath>

#include "sampan/base/error.h"

namespace sampan {
namespace {

std::string contents(const Value& value) {
  if (value.kind == Kind::kIds) return "gives ids";
  return text("gives ", value.kind == Kind::kDense ? "dense" : "sparse", " rows of width ",
              value.width);
}

int level_of(const Value& value) { return value.structure ? value.structure->level() : 0; }

}  // namespace

std::string evaluator_title(const LayerSpec& spec) {
  return text(spec.type, " evaluator '", spec.name, "'",
              spec.where.empty() ? "" : text(" (", spec.where, ")"));
}

EvaluatorInputs::EvaluatorInputs(const LayerSpec& spec, const std::vector<LayerResult>& results)
    : spec_(spec), results_(results) {
  if (results.size() != spec.inputs.size() || spec.roles.size() != spec.inputs.size()) {
    throw ModelError(text(evaluator_title(spec), " names ", spec.inputs.size(), " inputs and ",
                          spec.roles.size(), " roles, and was given ", results.size(), " values"));
  }
}

std::size_t EvaluatorInputs::position(std::string_view role) const {
  const int found = spec_.find_role(role);
  if (found < 0) throw ModelError(text(evaluator_title(spec_), " needs its ", role, " layer"));
  return static_cast<std::size_t>(found);
}

std::string EvaluatorInputs::subject(std::string_view role) const {
  return text(evaluator_title(spec_), ": its ", role, " '", spec_.inputs[position(role)], "'");
}

void EvaluatorInputs::refuse(std::string_view role, const std::string& is,
                             const std::string& must) const {
  throw ModelError(text(subject(role), " ", is, ", but must ", must));
}

void EvaluatorInputs::refuse_row(std::string_view role, const Value& value, Index row,
                                 double number, const std::string& must) const {
  const bool whole = std::abs(number) < 0x1p53 && number == std::floor(number);
  const std::string message =
      text(subject(role), " is ", whole ? text(static_cast<Index>(number)) : text(number),
           " in sample ", value.structure ? value.batch_sample(row) : row, ", but must be ", must);
  if (!std::isfinite(number)) throw NumericError(message);
  throw DataError(message);
}

const LayerResult& EvaluatorInputs::result(std::string_view role) const {
  return results_[position(role)];
}

const Value& EvaluatorInputs::any(std::string_view role) const {
  const LayerResult& parts = result(role);
  if (!parts.value && !parts.ids) refuse(role, "gives nothing", "give values or ids");
  return parts.value ? *parts.value : *parts.ids;
}

const Value& EvaluatorInputs::dense(std::string_view role) const {
  const Value& value = any(role);
  if (value.kind != Kind::kDense || value.width < 1)
    refuse(role, contents(value), "give dense rows");
  return value;
}

const Value& EvaluatorInputs::scores(std::string_view role) const {
  const Value& value = dense(role);
  for (Index i = 0; i < value.size(); ++i) {
    const Real score = value.row(0)[i];
    if (std::isnan(score)) refuse_row(role, value, i / value.width, score, "a number");
  }
  return value;
}

const Value& EvaluatorInputs::column(std::string_view role) const {
  const Value& value = any(role);
  if (value.kind != Kind::kDense || value.width != 1) {
    refuse(role, contents(value), "give dense rows of width 1");
  }
  return value;
}

const Value& EvaluatorInputs::ids(std::string_view role) const {
  const Value& value = result(role).ids ? *result(role).ids : any(role);
  if (value.kind != Kind::kIds || value.width != 1) {
    refuse(role, contents(value), "give ids, as integer data and max_id do");
  }
  return value;
}

std::vector<Index> EvaluatorInputs::whole_numbers(std::string_view role, const Value& like) const {
  const bool has_ids = result(role).ids || any(role).kind == Kind::kIds;
  const Value& value = has_ids ? ids(role) : column(role);
  require_same_rows(role, value, like);
  if (has_ids) return {value.ids.begin(), value.ids.begin() + value.rows};
  std::vector<Index> numbers(value.rows);
  for (Index r = 0; r < value.rows; ++r) {
    const double number = *value.row(r);
    if (!(std::abs(number) < 0x1p62) || number != std::floor(number))
      refuse_row(role, value, r, number, "a whole number");
    numbers[r] = static_cast<Index>(number);
  }
  return numbers;
}

std::vector<double> EvaluatorInputs::weights(const Value& like) const {
  std::vector<double> weights(like.rows, 1);
  if (!has("weight")) return weights;
  const Value& value = column("weight");
  require_same_rows("weight", value, like);
  for (Index r = 0; r < value.rows; ++r) {
    weights[r] = *value.row(r);
    if (!std::isfinite(weights[r])) refuse_row("weight", value, r, weights[r], "finite");
  }
  return weights;
}

void EvaluatorInputs::require_same_rows(std::string_view role, const Value& value,
                                        const Value& like) const {
  const int level = level_of(value);
  if (level > 0 && level_of(like) > 0 && value.structure->samples() == like.structure->samples()) {
    for (Index sample = 0; sample < value.structure->samples(); ++sample) {
      const Index own = value.structure->rows_of(sample).size();
      const Index wanted = like.structure->rows_of(sample).size();
      if (own == wanted) continue;
      throw DataError(text(subject(role), " has ", own, " steps in sample ",
                           value.structure->origin(sample).sample, ", but must have the ", wanted,
                           " of its input '", spec_.inputs[position("input")], "'"));
    }
    if (const auto sample = first_unlike_nesting(*value.structure, *like.structure)) {
      throw DataError(text(subject(role), " has sub-sequences of ",
                           part_lengths_text(*value.structure, *sample), " steps in sample ",
                           value.structure->origin(*sample).sample, ", but must have the ",
                           part_lengths_text(*like.structure, *sample), " of its input '",
                           spec_.inputs[position("input")], "'"));
    }
  }
  if (value.rows == like.rows) return;
  refuse(role, text("has ", value.rows, " rows (", level_name(level), ")"),
         text("have the ", like.rows, " of its input '", spec_.inputs[position("input")], "' (",
              level_name(level_of(like)), ")"));
}

void EvaluatorInputs::require_sequence(std::string_view role, const Value& value) const {
  if (level_of(value) == 0) refuse(role, text("has ", level_name(0)), "be a sequence");
}

void EvaluatorInputs::require_ids_below(std::string_view role, const Value& value,
                                        Index limit) const {
  for (Index r = 0; r < value.rows; ++r) {
    if (value.ids[r] >= 0 && value.ids[r] < limit) continue;
    refuse_row(role, value, r, static_cast<double>(value.ids[r]), text("from 0 to ", limit - 1));
  }
}

}  // namespace sampan
