#pragma once

#include <compare>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "sampan/graph/graph.h"
#include "sampan/layers/description.h"
#include "sampan/layers/request.h"

namespace sampan {

// What lowering needs to know of a data layer's values.
struct DataType {
  Kind kind = Kind::kDense;
  int level = 0;
  Index width = 0;

  auto operator<=>(const DataType&) const = default;
};

using DataTypes = std::map<std::string, DataType>;

// A graph, and what its given values and ports stand for. Absent ports are kNone.
struct Lowered {
  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  std::map<std::string, int> data;
  struct Parameter {
    int value = kNone;
    Index rows = 0;
    Index width = 0;
  };
  std::map<std::string, Parameter> parameters;
  // For each port, the parameter whose gradient comes there, or nothing for a result.
  std::vector<std::string> ports;
  std::vector<LayerParts<int>> outputs;
  std::vector<std::vector<LayerParts<int>>> evaluators;
  std::map<std::string, int> last_state;
};

// With `share_steps`, scans over sequences of the same lengths get one domain, so that values can
// go from one to the next without leaving it. Throws ModelError.
Lowered lower(const Description& description, const Request& request, const DataTypes& types,
              bool share_steps);

}  // namespace sampan
