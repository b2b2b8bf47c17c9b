#include <tutti/compiler/verify/plan/awaited_levels.h>
#include <tutti/compiler/verify/plan/races.h>

namespace tutti::plan_verifier {
namespace {

/// Visits the levels in ascending order. Happens-before is transitive, so it is enough to compare
/// an access with the last write of its location, and a write also with the reads since then.
class PlanRaceChecker {
 public:
  explicit PlanRaceChecker(const PlanIndex& index)
      : index_(index), awaited_(index.plan().ranks.size()), locations_(index.location_count()) {}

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
  struct LocationState {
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
    LocationState& state = locations_[index_.location(source, chunks.first)];
    if (state.last_write.exists() && !happens_before(state.last_write, id))
      report(id, "reads", source, "write", state.last_write);
    reads_.push_back({id, state.last_read});
    state.last_read = length(reads_) - 1;
  }

  void write(const OpId& id, const Operand& target, const ChunkRange& chunks) {
    LocationState& state = locations_[index_.location(target, chunks.first)];
    if (state.last_write.exists() && !happens_before(state.last_write, id))
      report(id, "writes", target, "write", state.last_write);
    // An operation reads each element before it writes it, so its own reads are no hazard.
    for (int read = state.last_read; read != none; read = reads_[read].previous)
      if (const OpId& reader = reads_[read].op; reader != id && !happens_before(reader, id))
        report(id, "writes", target, "read", reader);
    state = {.last_write = id};
  }

  [[noreturn]] static void report(const OpId& id, std::string_view verb, const Operand& operand,
                                  std::string_view other_access, const OpId& other) {
    reject(PlanErrorKind::race, "{} {} {}, and is not ordered after the {} by {}", describe(id),
           verb, describe(operand), other_access, describe(other));
  }

  const PlanIndex& index_;
  std::vector<AwaitedLevels> awaited_;  // Indexed by rank.
  std::vector<LocationState> locations_;
  std::vector<Read> reads_;
};

}  // namespace

void check_races(const PlanIndex& index) { PlanRaceChecker(index).run(); }

}  // namespace tutti::plan_verifier
