// Edge splitting, as in ForestColl (arXiv 2402.06787), but a whole route at a time. One test of the
// cuts admits a whole round of offers, and only a round that fails is halved.
#include <tutti/compiler/synthesis/remove_switches.h>
#include <tutti/dsl/support/hash.h>

#include <algorithm>
#include <utility>

namespace tutti::synthesis {
namespace {

class Splitter {
 public:
  Splitter(const Fabric& fabric, const Demand& demand, Rooms link_rooms)
      : fabric_(fabric),
        demand_(demand),
        links_(std::move(link_rooms)),
        pairs_(fabric.pairs().size()),
        refused_(fabric.pairs().size()) {}

  std::optional<Rooms> split(int attempt) && {
    for (int pair = 0; pair < length(pairs_); ++pair)
      if (const Fabric::Pair& way = fabric_.pairs()[pair]; way.is_direct())
        move({pair, links_[way.links[0]]}, 1);
      else
        open_.push_back(pair);
    if (attempt > 0)
      std::ranges::sort(open_, {},
                        [&](int pair) { return mix64(std::uint64_t{1} * attempt << 32 | pair); });

    for (std::vector<Offer> offers = make_offers(); !offers.empty() && work_left_ > 0;
         offers = make_offers())
      admit(offers);
    if (find_narrow_cut(fabric_, demand_, {}, pairs_)) return std::nullopt;
    return std::move(pairs_);
  }

 private:
  struct Offer {
    int pair;
    std::int64_t room;
  };

  void move(const Offer& offer, int sign) {
    pairs_[offer.pair] += sign * offer.room;
    for (const int link : fabric_.pairs()[offer.pair].links) links_[link] -= sign * offer.room;
  }

  /// Each open pair's even share of its links, or else 1 while they last.
  std::vector<Offer> make_offers() {
    std::erase_if(open_, [&](int pair) {
      return refused_[pair] || std::ranges::any_of(fabric_.pairs()[pair].links,
                                                   [&](int link) { return links_[link] == 0; });
    });
    std::vector<int> users(links_.size());
    for (const int pair : open_)
      for (const int link : fabric_.pairs()[pair].links) ++users[link];

    std::vector<Offer> offers;
    Rooms left = links_;
    for (const int pair : open_) {
      std::int64_t room = INT64_MAX;
      for (const int link : fabric_.pairs()[pair].links)
        room = std::min({room, left[link], std::max<std::int64_t>(links_[link] / users[link], 1)});
      for (const int link : fabric_.pairs()[pair].links) left[link] -= room;
      if (room > 0) offers.push_back({pair, room});
    }
    return offers;
  }

  bool try_all(std::span<const Offer> offers) {
    if (work_left_ <= 0) return false;
    work_left_ -= std::ssize(pairs_) + 32 * std::int64_t{fabric_.vertices()};
    for (const Offer& offer : offers) move(offer, 1);
    if (!find_narrow_cut(fabric_, demand_, links_, pairs_)) return true;
    for (const Offer& offer : offers) move(offer, -1);
    return false;
  }

  // NOLINTNEXTLINE(misc-no-recursion): it halves the offers
  void admit(std::span<const Offer> offers) {
    if (try_all(offers)) return;
    if (offers.size() > 1) {
      admit(offers.first(offers.size() / 2));
      admit(offers.subspan(offers.size() / 2));
      return;
    }
    // No move widens a cut, so what a pair is refused now it is refused for good.
    refused_[offers[0].pair] = true;
    for (std::int64_t too_much = offers[0].room; too_much > 1;) {
      const Offer half{offers[0].pair, too_much / 2};
      too_much = try_all({&half, 1}) ? too_much - half.room : half.room;
    }
  }

  const Fabric& fabric_;
  const Demand& demand_;
  Rooms links_;  // what has not been dealt out
  Rooms pairs_;
  std::vector<int> open_;
  std::vector<bool> refused_;
  std::int64_t work_left_ = 1 << 23;  // in arcs, so that the result does not depend on a clock
};

}  // namespace

std::optional<Rooms> remove_switches(const Fabric& fabric, const Demand& demand, Rooms link_rooms,
                                     int attempt) {
  return Splitter(fabric, demand, std::move(link_rooms)).split(attempt);
}

}  // namespace tutti::synthesis
