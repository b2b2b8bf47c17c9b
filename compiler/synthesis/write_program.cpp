#include <tutti/compiler/synthesis/write_program.h>

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

namespace tutti::synthesis {
namespace {

/// No MSCCL runtime on NVIDIA GPUs has more channels.
constexpr int max_synthesized_channels = 32;

/// The program's buffers. The last two are scratch: `partial_buffer` holds partial sums, relayed
/// chunks and the gathered inputs of a one-shot allreduce. `outbox_buffer` holds a copy of an
/// alltoall's input.
enum BufferRole : std::uint8_t { input_buffer, output_buffer, partial_buffer, outbox_buffer };

struct ChunkLocation {
  BufferRole role = output_buffer;
  int index = 0;

  ChunkLocation operator+(int chunks) const { return {role, index + chunks}; }
  auto operator<=>(const ChunkLocation&) const = default;
};

/// One send or reduction. Transfers are recorded in the order of their waves. For sub-chunk s, a
/// tree edge with wave w gives a reduction the wave s - 1 - w and a send the wave s + w. So a
/// sub-chunk's reductions run from the leaves to the root, and before its sends.
struct TreeTransfer {
  int wave = 0;
  int from = 0;
  int to = 0;
  bool reduces = false;
  ChunkLocation source{};
  ChunkLocation destination{};
  int count = 1;

  auto operator<=>(const TreeTransfer&) const = default;

  /// Returns true if `next` differs only in moving the chunks that directly follow this one's.
  bool is_followed_by(const TreeTransfer& next) const {
    return next == TreeTransfer{wave, from, to, reduces, source + count, destination + count};
  }
};

class TreeProgramWriter {
 public:
  TreeProgramWriter(CollectiveKind kind, const CollectiveConfig& config,
                    const TreeAlgorithm& algorithm, const ChannelAssignment& assignment)
      : kind_(kind),
        config_(config),
        algorithm_(algorithm),
        assignment_(assignment),
        program_(Collective(kind, config)),
        buffers_{program_.input(), program_.output(), program_.scratch("partial"),
                 program_.scratch("outbox")},
        relayed_(config.ranks) {}

  Program write() && {
    for (int rank = 0; rank < config_.ranks; ++rank) copy_input(rank);
    for (int tree = 0; tree < length(algorithm_.reduce_trees); ++tree) add_reductions(tree);
    for (int tree = 0; tree < length(algorithm_.send_trees); ++tree)
      kind_ == CollectiveKind::alltoall ? add_path(tree) : add_sends(tree);
    sort_transfers();
    if (assignment_.merge_adjacent) merge_transfers();
    record_transfers();
    if (is_one_shot())
      for (int rank = 0; rank < config_.ranks; ++rank) reduce_gathered(rank);
    return std::move(program_);
  }

 private:
  bool is_one_shot() const {
    return kind_ == CollectiveKind::allreduce && algorithm_.reduce_trees.empty();
  }

  Chunk chunk_at(int rank, ChunkLocation location, int count) const {
    return buffers_[location.role].chunk(rank, location.index, {.count = count});
  }

  int channels_for(int transfers) const {
    return std::clamp((transfers - 1) / assignment_.transfers_per_channel + 1, 1,
                      max_synthesized_channels);
  }

  /// Records a local copy. The compiler's forward_copies pass removes most of them. Those that
  /// remain need as many thread blocks as a link does, so a copy is spread over channels too.
  void copy(int rank, ChunkLocation source, ChunkLocation destination, int count) {
    const int channels = channels_for(count);
    for (int channel = 0, done = 0; channel < channels; ++channel) {
      const int piece = (count - done) / (channels - channel);
      chunk_at(rank, source + done, piece)
          .send({.to = rank,
                 .buffer = buffers_[destination.role],
                 .index = destination.index + done,
                 .channel = channels > 1 ? std::optional(channel) : std::nullopt});
      done += piece;
    }
  }

  /// Copies the rank's input to where the transfers expect it.
  void copy_input(int rank) {
    const int part = config_.chunks;
    const int all = part * config_.ranks;
    const ChunkLocation own_input{input_buffer};
    if (kind_ == CollectiveKind::allgather) {
      copy(rank, own_input, {output_buffer, rank * part}, part);
    } else if (is_one_shot()) {
      copy(rank, own_input, {partial_buffer, rank * part}, part);
    } else if (kind_ == CollectiveKind::reducescatter) {
      copy(rank, own_input, {partial_buffer}, all);
      copy(rank, own_input + rank * part, {output_buffer}, part);
    } else if (kind_ == CollectiveKind::alltoall) {
      // In place, incoming chunks would overwrite chunks that have not been sent yet.
      copy(rank, own_input, {outbox_buffer}, all);
      copy(rank, own_input + rank * part, {output_buffer, rank * part}, part);
    } else if (kind_ == CollectiveKind::allreduce || rank == config_.root) {
      copy(rank, own_input, {output_buffer}, part);
    } else if (kind_ == CollectiveKind::reduce) {
      copy(rank, own_input, {partial_buffer}, part);
    }
  }

  /// Adds one transfer per sub-chunk, each one wave after the previous. `first` is for sub-chunk 0.
  void add_transfers(const TreeTransfer& first) {
    for (int sub_chunk = 0; sub_chunk < assignment_.sub_chunks; ++sub_chunk)
      transfers_.push_back({first.wave + sub_chunk, first.from, first.to, first.reduces,
                            first.source + sub_chunk, first.destination + sub_chunk});
  }

  void add_reductions(int tree_id) {
    const Tree& tree = algorithm_.reduce_trees[tree_id];
    const int index = tree_id * assignment_.sub_chunks;
    const auto location = [&](int rank) {
      return kind_ == CollectiveKind::allreduce || rank == tree.root
                 ? ChunkLocation{output_buffer, index % config_.chunks}
                 : ChunkLocation{partial_buffer, index};
    };
    for (const Edge& edge : tree.edges)
      add_transfers(
          {-1 - edge.wave, edge.to, edge.from, true, location(edge.to), location(edge.from)});
  }

  void add_sends(int tree_id) {
    const ChunkLocation location{is_one_shot() ? partial_buffer : output_buffer,
                                 tree_id * assignment_.sub_chunks};
    for (const Edge& edge : algorithm_.send_trees[tree_id].edges)
      add_transfers({edge.wave, edge.from, edge.to, false, location, location});
  }

  void add_path(int tree_id) {
    const Tree& path = algorithm_.send_trees[tree_id];
    const int index = tree_id % (config_.ranks * algorithm_.chunks) * assignment_.sub_chunks;
    ChunkLocation location{outbox_buffer, index};
    for (const Edge& edge : path.edges) {
      ChunkLocation next{output_buffer, path.root * config_.chunks + index % config_.chunks};
      if (&edge != &path.edges.back())
        next = {partial_buffer, relayed_[edge.to]++ * assignment_.sub_chunks};
      add_transfers({edge.wave, edge.from, edge.to, false, location, next});
      location = next;
    }
  }

  /// Sorts the transfers by wave. Reductions into one chunk are serialized, so the order of senders
  /// is rotated: each receiver, and each sub-chunk, starts with a different sender.
  void sort_transfers() {
    const int ranks = config_.ranks;
    std::ranges::sort(transfers_, {}, [&](const TreeTransfer& transfer) {
      const int rotation = (transfer.from - transfer.to + transfer.wave) % ranks;
      return std::tuple(transfer.wave, transfer.reduces ? (rotation + ranks) % ranks : 0, transfer);
    });
  }

  void merge_transfers() {
    int kept = 0;
    for (const TreeTransfer& transfer : transfers_)
      if (kept > 0 && transfers_[kept - 1].is_followed_by(transfer))
        ++transfers_[kept - 1].count;
      else
        transfers_[kept++] = transfer;
    transfers_.resize(kept);
  }

  /// Calls the DSL for each transfer. A pair's transfers go to its channels round-robin.
  void record_transfers() {
    const auto pair_of = [&](const TreeTransfer& transfer) {
      return transfer.from * config_.ranks + transfer.to;
    };
    std::vector<int> loads(config_.ranks * config_.ranks);
    for (const TreeTransfer& transfer : transfers_) loads[pair_of(transfer)] += transfer.count;
    std::vector<int> next_channel(loads.size());
    for (const TreeTransfer& transfer : transfers_) {
      const int channel =
          next_channel[pair_of(transfer)]++ % channels_for(loads[pair_of(transfer)]);
      const Chunk chunk = chunk_at(transfer.from, transfer.source, transfer.count);
      const auto& [role, index] = transfer.destination;
      if (transfer.reduces)
        chunk.reduce({transfer.to, buffers_[role], index, channel});
      else
        chunk.send({transfer.to, buffers_[role], index, channel});
    }
  }

  /// Reduces the inputs that a one-shot allreduce has gathered. Every rank uses the same order, so
  /// the results are bitwise identical.
  void reduce_gathered(int rank) {
    const int part = config_.chunks;
    chunk_at(rank, {partial_buffer}, part).send({.to = rank, .buffer = program_.output()});
    for (int other = 1; other < config_.ranks; ++other)
      chunk_at(rank, {partial_buffer, other * part}, part)
          .reduce({.into = rank, .buffer = program_.output(), .index = 0});
  }

  CollectiveKind kind_;
  CollectiveConfig config_;
  const TreeAlgorithm& algorithm_;
  ChannelAssignment assignment_;
  Program program_;
  std::array<Buffer, 4> buffers_;  // indexed by BufferRole
  std::vector<int> relayed_;       // indexed by rank: the number of chunks that it relays
  std::vector<TreeTransfer> transfers_;
};

}  // namespace

Program write_program(CollectiveKind kind, CollectiveConfig config, const TreeAlgorithm& algorithm,
                      const ChannelAssignment& assignment) {
  config.chunks = algorithm.chunks * assignment.sub_chunks;
  return TreeProgramWriter(kind, config, algorithm, assignment).write();
}

}  // namespace tutti::synthesis
