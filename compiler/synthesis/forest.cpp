#include <tutti/compiler/synthesis/forest.h>

#include <algorithm>
#include <ranges>

namespace tutti::synthesis {

Forest seedlings(const std::vector<int>& roots, int each) {
  Forest forest;
  for (const int root : roots) forest.insert(forest.end(), each, Tree{.root = root});
  return forest;
}

void set_waves(Forest& forest, int ranks) {
  int tallest = 0;
  std::vector<int> heights(ranks);
  for (Tree& tree : forest) {
    for (Edge& edge : std::views::reverse(tree.edges)) {
      edge.wave = -1 - heights[edge.to];
      heights[edge.from] = std::max(heights[edge.from], -edge.wave);
    }
    tallest = std::max(tallest, heights[tree.root]);
    for (const Edge& edge : tree.edges) heights[edge.from] = 0;
  }
  for (Tree& tree : forest)
    for (Edge& edge : tree.edges) edge.wave += tallest;
}

void Loads::add(int from, int to, int chunks) {
  for (const int link : fabric_->pairs()[fabric_->pair(from, to)].links) chunks_[link] += chunks;
}

double Loads::peak() const {
  double most = 0;
  for (int link = 0; link < length(chunks_); ++link)
    most = std::max(most, chunks_[link] / fabric_->links()[link].bandwidth);
  return most;
}

}  // namespace tutti::synthesis
