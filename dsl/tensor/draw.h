// The contents of a layout's drawing, which `draw` formats as text and the Python package as HTML.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/tensor/layout.h>

#include <string>
#include <vector>

namespace tutti {

/// The ranks that hold each region of the tensor's last two dimensions.
struct LayoutTable {
  std::string title{};  ///< The ranges of the other dimensions. Empty if there are none.
  /// The first row and the first column are headings. Every other cell lists ranks.
  std::vector<std::vector<std::string>> rows{};
};

struct LayoutTables {
  std::vector<LayoutTable> tables{};
  std::vector<std::string> notes{};  ///< On ranks with no elements, and on Partial placements.
};

/// Writes `prefix` before each rank. Throws a UsageError if the tables would be too large.
TUTTI_PRIVATE_API LayoutTables tabulate(const Layout& layout, const std::string& prefix = {});

}  // namespace tutti
