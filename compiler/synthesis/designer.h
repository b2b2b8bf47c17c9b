// Which methods make designs for which collective.
#pragma once

#include <tutti/compiler/synthesis/apportion.h>
#include <tutti/compiler/synthesis/design.h>
#include <tutti/dsl/collective.h>

#include <climits>
#include <cstdint>
#include <functional>

namespace tutti::synthesis {

/// What keeps a design within a runtime's limits.
struct Restraint {
  int chunks = INT_MAX;  ///< The most in a part.
  int peers = INT_MAX;   ///< As Fabric::thinned counts them.
  bool powers_of_two = false;
};

class Designer {
 public:
  Designer(const Fabric& fabric, CollectiveKind kind, int root, const Restraint& restraint);

  /// Those with the most bandwidth, the best first.
  const std::vector<Design>& for_large_messages() const { return large_; }

  /// Others, which have fewer chunks or fewer hops.
  std::vector<Design> for_size(std::int64_t bytes) const;

 private:
  /// The fabric as the reductions or the sends see it.
  struct Phase {
    Forest Design::* forest;
    Fabric fabric;
    Apportionment plan{};
  };

  std::vector<int> chunk_choices(std::int64_t transfers_a_chunk) const;
  Design design(std::string method, const std::function<Forest(const Phase&)>& grow) const;
  Design packed_trees();
  Design spanning_trees() const;
  Design priced_paths() const;
  Design cheapest(std::span<const int> choices, const std::function<Design(int)>& make) const;

  CollectiveKind kind_;
  Restraint restraint_;
  Fabric fabric_;
  std::vector<int> roots_;
  std::vector<Phase> phases_;
  std::vector<Design> large_;
};

}  // namespace tutti::synthesis
