#include <tutti/compiler/verify/plan/awaited_levels.h>
#include <tutti/compiler/verify/plan/races.h>

namespace tutti::plan_verifier {
namespace {

/// Visits the levels in ascending order. Happens-before is transitive, so it is enough to compare
/// an access with the last write of its place, and a write also with the reads since then.
class RaceChecker {
 public:
  explicit RaceChecker(const PlanIndex& index)
      : index_(index), awaited_(index.plan().ranks.size()), places_(index.place_count()) {}

  void run() {
    for (const PlanIndex::RankLevel& entry : index_.levels()) {
      awaited_[entry.rank].add(entry.level->waits);
      for_each_op(entry.rank, *entry.level, [&](const OpId& id, const PlanOp& op) {
        for (const Operand& source : op.sources) read(id, source, op.chunks);
        for (const Operand& target : op.targets) write(id, target, op.chunks);
      });
    }
  }

 private:
  struct PlaceState {
    OpId last_write{};
    int last_read = none;  // The head of the list of reads since that write.
  };

  struct Read {
    OpId op{};
    int previous = none;
  };

  bool happens_before(const OpId& earlier, const OpId& later) const {
    if (earlier.rank == later.rank) return earlier.level < later.level;
    return awaited_[later.rank].covers(earlier.rank, earlier.level);
  }

  void read(const OpId& id, const Operand& source, const ChunkRange& chunks) {
    // A slot has one write, and its flag orders that before the reads.
    if (source.space == MemorySpace::slot && index_.plan().options.sync == SyncMode::flags) return;
    PlaceState& place = places_[index_.place(source, chunks.first)];
    if (place.last_write.exists() && !happens_before(place.last_write, id))
      report(id, "reads", source, "write", place.last_write);
    reads_.push_back({id, place.last_read});
    place.last_read = length(reads_) - 1;
  }

  void write(const OpId& id, const Operand& target, const ChunkRange& chunks) {
    PlaceState& place = places_[index_.place(target, chunks.first)];
    if (place.last_write.exists() && !happens_before(place.last_write, id))
      report(id, "writes", target, "write", place.last_write);
    // An operation reads each element before it writes it, so its own reads are no hazard.
    for (int read = place.last_read; read != none; read = reads_[read].previous)
      if (const OpId& reader = reads_[read].op; reader != id && !happens_before(reader, id))
        report(id, "writes", target, "read", reader);
    place = {.last_write = id};
  }

  [[noreturn]] static void report(const OpId& id, std::string_view verb, const Operand& operand,
                                  std::string_view other_access, const OpId& other) {
    reject(PlanErrorKind::race, "{} {} {}, and is not ordered after the {} by {}", describe(id),
           verb, describe(operand), other_access, describe(other));
  }

  const PlanIndex& index_;
  std::vector<AwaitedLevels> awaited_;  // By rank.
  std::vector<PlaceState> places_;
  std::vector<Read> reads_;
};

}  // namespace

void check_races(const PlanIndex& index) { RaceChecker(index).run(); }

}  // namespace tutti::plan_verifier
