// What every method of synthesis makes: a tree for each chunk of the larger buffer.
#pragma once

#include <tutti/compiler/synthesis/fabric.h>

#include <vector>

namespace tutti::synthesis {

struct Edge {
  int from = 0;
  int to = 0;
  int wave = 0;  ///< From 0, and above that of the edge into `from`. Lower ones are sent first.
};

struct Tree {
  int root = 0;
  std::vector<Edge> edges{};  ///< Each after the one into its `from`.
};

using Forest = std::vector<Tree>;

/// Trees with no edges yet: `each` for the first root, and then for the next.
Forest seedlings(const std::vector<int>& roots, int each);

/// Gives the first waves to the edges that have the longest way below them.
void set_waves(Forest& forest, int ranks);

/// What the links carry, in chunks.
class Loads {
 public:
  explicit Loads(const Fabric& fabric) : fabric_(&fabric), chunks_(fabric.links().size()) {}

  void add(int from, int to, int chunks = 1);

  int on(int link) const { return chunks_[link]; }

  /// The most chunks on a link for each GB/s that it has. It is 0 where nothing is sent.
  double peak() const;

 private:
  const Fabric* fabric_;
  std::vector<int> chunks_;
};

}  // namespace tutti::synthesis
