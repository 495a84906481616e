#pragma once

#include <vector>

namespace sampan {

// For each vertex of a directed graph, the vertices that its edges lead to.
using Edges = std::vector<std::vector<int>>;

Edges reversed(const Edges& edges);
// The vertices that can be reached from the marked ones, and those themselves.
std::vector<bool> reachable(const Edges& edges, std::vector<bool> marked);
// The strongly connected components.
std::vector<std::vector<int>> components(const Edges& edges);

}  // namespace sampan
