#pragma once

#include <tutti/compiler/synthesis/candidate.h>
#include <tutti/compiler/synthesis/write_program.h>

#include <cstdint>
#include <exception>
#include <limits>

namespace tutti::synthesis {

/// What a design asks of the ranks and the links, with one slice.
struct Burden {
  Burden(const Design& design, const Fabric& fabric);

  std::int64_t transfers = 0;
  int max_transfers = 0;  ///< That one rank sends and receives.
  int max_peers = 0;      ///< That one rank sends to, or receives from.
  int depth = 0;          ///< The most transfers of one chunk that wait for each other.
  double peak = 0;        ///< The most chunks on a link, for each GB/s that it can really carry.
};

/// Compiles designs in several dealings, and keeps what the simulator finds fastest at one size.
class Search {
 public:
  Search(const Topology& topology, const Fabric& fabric, const Goal& goal, std::int64_t bytes)
      : topology_(topology), fabric_(fabric), goal_(goal), bytes_(bytes) {}

  /// Tries the likeliest dealing that fits, unless the design's links alone rule it out. The design
  /// must outlive the search.
  void enter(const Design& design, Protocol protocol);

  /// Tries only the smallest dealings, and says whether one fits the target.
  bool fits(const Design& design);

  /// Climbs from each of the best few entries, until it takes at most `slack` times what its links
  /// need, or finds nothing better.
  void refine(double slack);

  /// If nothing fitted, throws what the compiler last said.
  Candidate winner() &&;

 private:
  static constexpr double unfit = std::numeric_limits<double>::infinity();

  struct Score {
    double time = unfit;
    double cost = unfit;  ///< A little more for each block and step, which must earn their keep.
  };

  struct Entry {
    const Design* design;
    Burden burden;
    Protocol protocol;
    Dealing dealing{};
    Score score{};
  };

  double chunk_bytes(const Design& design) const;
  double link_time(const Entry& entry) const;
  Dealing guess_dealing(const Entry& entry) const;
  Score evaluate(const Entry& entry, const Dealing& dealing);
  void climb(Entry& entry, double slack);

  const Topology& topology_;
  const Fabric& fabric_;
  const Goal& goal_;
  std::int64_t bytes_;
  std::vector<Entry> entries_;
  std::optional<Candidate> best_;
  double best_cost_ = unfit;
  std::exception_ptr refusal_;
};

}  // namespace tutti::synthesis
