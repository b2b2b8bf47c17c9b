// Numbers the distinct layouts in a list of tensors. A model has many tensors, but few layouts.
#pragma once

#include <tutti/dsl/support/hash.h>
#include <tutti/dsl/support/index.h>
#include <tutti/dsl/tensor/layout.h>

#include <unordered_map>

namespace tutti {

struct LayoutHash {
  std::size_t operator()(const Layout& layout) const {
    std::uint64_t hash = 0;
    for (const int rank : layout.mesh().ranks()) hash = hash * 31 + rank;
    for (const std::int64_t size : layout.shape()) hash = mix64(hash) + size;
    return hash;
  }
};

class LayoutNumbering {
 public:
  /// Returns the index of `layout` in `layouts()`, and appends it if it is new.
  int add(const Layout& layout) {
    const auto [entry, is_new] = indices_.try_emplace(layout, length(layouts_));
    if (is_new) layouts_.push_back(layout);
    return entry->second;
  }

  const std::vector<Layout>& layouts() const { return layouts_; }

 private:
  std::vector<Layout> layouts_;
  std::unordered_map<Layout, int, LayoutHash> indices_;
};

}  // namespace tutti
