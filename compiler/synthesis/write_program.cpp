#include <tutti/compiler/synthesis/write_program.h>

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

namespace tutti::synthesis {
namespace {

/// No MSCCL runtime on NVIDIA's GPUs has more.
constexpr int max_channels = 32;

enum Store : std::uint8_t { input, output, partial, outbox };

struct Spot {
  Store store = output;
  int index = 0;

  Spot operator+(int chunks) const { return {store, index + chunks}; }
  auto operator<=>(const Spot&) const = default;
};

/// Reductions are in the waves below their slice's number, and sends from there on.
struct Transfer {
  int wave = 0;
  int from = 0;
  int to = 0;
  bool reduces = false;
  Spot source{};
  Spot destination{};
  int count = 1;

  auto operator<=>(const Transfer&) const = default;

  bool is_followed_by(const Transfer& next) const {
    return next == Transfer{wave, from, to, reduces, source + count, destination + count};
  }
};

class Writer {
 public:
  Writer(CollectiveKind kind, const CollectiveConfig& config, const Design& design,
         const Dealing& dealing)
      : kind_(kind),
        config_(config),
        design_(design),
        dealing_(dealing),
        program_(Collective(kind, config)),
        buffers_{program_.input(), program_.output(), program_.scratch("partial"),
                 program_.scratch("outbox")},
        relayed_(config.ranks) {}

  Program write() && {
    for (int rank = 0; rank < config_.ranks; ++rank) stage(rank);
    for (int tree = 0; tree < length(design_.up); ++tree) plan_reductions(tree);
    for (int tree = 0; tree < length(design_.down); ++tree)
      kind_ == CollectiveKind::alltoall ? plan_path(tree) : plan_sends(tree);
    sort_transfers();
    if (dealing_.merges) merge();
    record_transfers();
    if (gathers_inputs())
      for (int rank = 0; rank < config_.ranks; ++rank) reduce_gathered(rank);
    return std::move(program_);
  }

 private:
  bool gathers_inputs() const { return kind_ == CollectiveKind::allreduce && design_.up.empty(); }

  Chunk at(int rank, Spot spot, int count) const {
    return buffers_[spot.store].chunk(rank, spot.index, {.count = count});
  }

  int channels_for(int transfers) const {
    return std::clamp((transfers - 1) / dealing_.channel_load + 1, 1, max_channels);
  }

  /// The compiler forwards most such copies. Those that stay need as many blocks as a link does.
  void copy(int rank, Spot source, Spot destination, int count) {
    const int channels = channels_for(count);
    for (int channel = 0, done = 0; channel < channels; ++channel) {
      const int piece = (count - done) / (channels - channel);
      at(rank, source + done, piece)
          .send({.to = rank,
                 .buffer = buffers_[destination.store],
                 .index = destination.index + done,
                 .channel = channels > 1 ? std::optional(channel) : std::nullopt});
      done += piece;
    }
  }

  /// Puts the rank's input where the transfers expect it.
  void stage(int rank) {
    const int part = config_.chunks;
    const int all = part * config_.ranks;
    const Spot given{input};
    if (kind_ == CollectiveKind::allgather) {
      copy(rank, given, {output, rank * part}, part);
    } else if (gathers_inputs()) {
      copy(rank, given, {partial, rank * part}, part);
    } else if (kind_ == CollectiveKind::reducescatter) {
      copy(rank, given, {partial}, all);
      copy(rank, given + rank * part, {output}, part);
    } else if (kind_ == CollectiveKind::alltoall) {
      // In place, what arrives would overwrite what has yet to leave.
      copy(rank, given, {outbox}, all);
      copy(rank, given + rank * part, {output, rank * part}, part);
    } else if (kind_ == CollectiveKind::allreduce || rank == config_.root) {
      copy(rank, given, {output}, part);
    } else if (kind_ == CollectiveKind::reduce) {
      copy(rank, given, {partial}, part);
    }
  }

  void plan(const Transfer& first) {
    for (int slice = 0; slice < dealing_.slices; ++slice)
      transfers_.push_back({first.wave + slice, first.from, first.to, first.reduces,
                            first.source + slice, first.destination + slice});
  }

  void plan_reductions(int number) {
    const Tree& tree = design_.up[number];
    const int index = number * dealing_.slices;
    const auto spot = [&](int rank) {
      return kind_ == CollectiveKind::allreduce || rank == tree.root
                 ? Spot{output, index % config_.chunks}
                 : Spot{partial, index};
    };
    for (const Edge& edge : tree.edges)
      plan({-1 - edge.wave, edge.to, edge.from, true, spot(edge.to), spot(edge.from)});
  }

  void plan_sends(int number) {
    const Spot spot{gathers_inputs() ? partial : output, number * dealing_.slices};
    for (const Edge& edge : design_.down[number].edges)
      plan({edge.wave, edge.from, edge.to, false, spot, spot});
  }

  void plan_path(int number) {
    const Tree& path = design_.down[number];
    const int index = number % (config_.ranks * design_.chunks) * dealing_.slices;
    Spot spot{outbox, index};
    for (const Edge& edge : path.edges) {
      Spot next{output, path.root * config_.chunks + index % config_.chunks};
      if (&edge != &path.edges.back()) next = {partial, relayed_[edge.to]++ * dealing_.slices};
      plan({edge.wave, edge.from, edge.to, false, spot, next});
      spot = next;
    }
  }

  /// Reductions into one chunk take turns. So each rank, and each slice, starts with another
  /// sender.
  void sort_transfers() {
    const int ranks = config_.ranks;
    std::ranges::sort(transfers_, {}, [&](const Transfer& transfer) {
      const int turn = (transfer.from - transfer.to + transfer.wave) % ranks;
      return std::tuple(transfer.wave, transfer.reduces ? (turn + ranks) % ranks : 0, transfer);
    });
  }

  void merge() {
    int kept = 0;
    for (const Transfer& transfer : transfers_)
      if (kept > 0 && transfers_[kept - 1].is_followed_by(transfer))
        ++transfers_[kept - 1].count;
      else
        transfers_[kept++] = transfer;
    transfers_.resize(kept);
  }

  void record_transfers() {
    const auto pair_of = [&](const Transfer& transfer) {
      return transfer.from * config_.ranks + transfer.to;
    };
    std::vector<int> loads(config_.ranks * config_.ranks);
    for (const Transfer& transfer : transfers_) loads[pair_of(transfer)] += transfer.count;
    std::vector<int> turns(loads.size());
    for (const Transfer& transfer : transfers_) {
      const int channel = turns[pair_of(transfer)]++ % channels_for(loads[pair_of(transfer)]);
      const Chunk chunk = at(transfer.from, transfer.source, transfer.count);
      const auto& [store, index] = transfer.destination;
      if (transfer.reduces)
        chunk.reduce({transfer.to, buffers_[store], index, channel});
      else
        chunk.send({transfer.to, buffers_[store], index, channel});
    }
  }

  /// In the same order on every rank, so that all get the same bits.
  void reduce_gathered(int rank) {
    const int part = config_.chunks;
    at(rank, {partial}, part).send({.to = rank, .buffer = program_.output()});
    for (int other = 1; other < config_.ranks; ++other)
      at(rank, {partial, other * part}, part)
          .reduce({.into = rank, .buffer = program_.output(), .index = 0});
  }

  CollectiveKind kind_;
  CollectiveConfig config_;
  const Design& design_;
  Dealing dealing_;
  Program program_;
  std::array<Buffer, 4> buffers_;  // by Store
  std::vector<int> relayed_;       // by rank: the chunks that have passed through it
  std::vector<Transfer> transfers_;
};

}  // namespace

Program write_program(CollectiveKind kind, CollectiveConfig config, const Design& design,
                      const Dealing& dealing) {
  config.chunks = design.chunks * dealing.slices;
  return Writer(kind, config, design, dealing).write();
}

}  // namespace tutti::synthesis
