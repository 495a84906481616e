#include "sampan/passes/cycles.h"

#include <utility>

namespace sampan {
namespace {

// Extends `found` by all that it leads to and that is not yet marked.
void spread(const Edges& edges, std::vector<int>& found, std::vector<bool>& marked) {
  for (std::size_t i = 0; i < found.size(); ++i) {
    for (const int next : edges[found[i]]) {
      if (!marked[next]) found.push_back(next);
      marked[next] = true;
    }
  }
}

// In the order in which a depth-first search leaves them.
std::vector<int> finishing_order(const Edges& edges) {
  std::vector<int> order;
  std::vector<bool> seen(edges.size());
  std::vector<std::pair<int, std::size_t>> path;
  for (int root = 0; root < std::ssize(edges); ++root) {
    if (!seen[root]) path.emplace_back(root, 0);
    seen[root] = true;
    while (!path.empty()) {
      auto& [vertex, done] = path.back();
      if (done == edges[vertex].size()) {
        order.push_back(vertex);
        path.pop_back();
      } else if (const int next = edges[vertex][done++]; !seen[next]) {
        seen[next] = true;
        path.emplace_back(next, 0);
      }
    }
  }
  return order;
}

}  // namespace

Edges reversed(const Edges& edges) {
  Edges result(edges.size());
  for (int from = 0; from < std::ssize(edges); ++from) {
    for (const int to : edges[from]) result[to].push_back(from);
  }
  return result;
}

std::vector<bool> reachable(const Edges& edges, std::vector<bool> marked) {
  std::vector<int> found;
  for (int vertex = 0; vertex < std::ssize(edges); ++vertex) {
    if (marked[vertex]) found.push_back(vertex);
  }
  spread(edges, found, marked);
  return marked;
}

// Kosaraju's algorithm.
std::vector<std::vector<int>> components(const Edges& edges) {
  const std::vector<int> order = finishing_order(edges);
  const Edges back = reversed(edges);
  std::vector<bool> marked(edges.size());
  std::vector<std::vector<int>> result;
  for (auto vertex = order.rbegin(); vertex != order.rend(); ++vertex) {
    if (marked[*vertex]) continue;
    marked[*vertex] = true;
    spread(back, result.emplace_back(1, *vertex), marked);
  }
  return result;
}

}  // namespace sampan
