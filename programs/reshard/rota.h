#pragma once

#include <tutti/dsl/support/index.h>
#include <tutti/dsl/tensor/box_table.h>

#include <cstdint>
#include <vector>

namespace tutti {

/// Ranks that can do each other's work. All of it is laid end to end, and each takes an even share.
struct Rota {
  std::vector<int> ranks{};
  std::int64_t work = 0;

  /// Gives where it starts. The other calls are for when all has been booked.
  std::int64_t book(std::int64_t elements) { return (work += elements) - elements; }

  int rank_at(std::int64_t place) const { return ranks[share_at(place)]; }

  /// Adds the places at which one rank takes over from another, counted from `booked.start`.
  void add_handovers(Interval booked, std::vector<std::int64_t>& cuts) const {
    for (int share = share_at(booked.start); stop_of(share) < booked.stop; ++share)
      cuts.push_back(stop_of(share) - booked.start);
  }

 private:
  std::int64_t stop_of(int share) const { return even_share(work, length(ranks), share).stop; }

  int share_at(std::int64_t place) const {
    int first = 0;
    for (int last = length(ranks) - 1; first < last;)
      if (const int middle = (first + last) / 2; stop_of(middle) <= place)
        first = middle + 1;
      else
        last = middle;
    return first;
  }
};

}  // namespace tutti
