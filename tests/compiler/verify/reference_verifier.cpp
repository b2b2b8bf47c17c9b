#include <tutti/dsl/support/index.h>
#include <tutti/tests/compiler/verify/reference_verifier.h>

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <tuple>
#include <utility>

namespace tutti::test {
namespace {

using ConnectionKey = std::tuple<int, int, int>;    // from, to, channel
using ChunkKey = std::tuple<int, BufferKind, int>;  // rank, buffer, index
// A multiset of input chunks: the multiplicity of each (rank, index).
using InputMultiset = std::map<std::pair<int, int>, double>;

struct ReferenceStep {
  int rank;
  const ThreadBlock* block;
  const Step* step;
  int previous = none;
  int awaited = none;
  int sender = none;

  ConnectionKey out() const { return {rank, block->send_peer.value_or(none), block->channel}; }
  ConnectionKey in() const { return {block->recv_peer.value_or(none), rank, block->channel}; }
};

class ReferenceVerifier {
 public:
  explicit ReferenceVerifier(const Schedule& schedule)
      : schedule_(schedule), ranks_(schedule.ranks) {
    for (const Gpu& gpu : schedule.gpus)
      for (const ThreadBlock& block : gpu.blocks)
        for (const Step& step : block.steps)
          nodes_.push_back(
              {gpu.id, &block, &step, &step == block.steps.data() ? none : length(nodes_) - 1});
  }

  std::string verdict() {
    const auto in_any_mode = [&](bool (ReferenceVerifier::*has_error)()) {
      return std::ranges::any_of(std::array{false, true}, [&](bool in_place) {
        in_place_ = in_place;
        return (in_place ? schedule_.in_place
                         : !schedule_.in_place || schedule_.out_of_place == true) &&
               (this->*has_error)();
      });
    };
    if (!header_is_valid() || !blocks_are_valid() || !resolve_dependencies() || !match_messages() ||
        in_any_mode(&ReferenceVerifier::has_bad_range))
      return "malformed";
    for (int message_chunks = 71; message_chunks >= 1; --message_chunks)
      if (is_in_range(message_chunks) && !finishes(message_chunks)) return "deadlock";
    finishes(71);
    compute_happens_before();
    if (in_any_mode(&ReferenceVerifier::has_race)) return "race";
    if (in_any_mode(&ReferenceVerifier::reads_undefined)) return "uninitialized";
    return in_any_mode(&ReferenceVerifier::has_wrong_result) ? "wrong-result" : "ok";
  }

 private:
  bool kind_is_either(CollectiveKind one, CollectiveKind other) const {
    return schedule_.kind == one || schedule_.kind == other;
  }
  bool gathers() const { return kind_is_either(CollectiveKind::allgather, CollectiveKind::gather); }
  bool scatters() const {
    return kind_is_either(CollectiveKind::reducescatter, CollectiveKind::scatter);
  }

  int parts() const {
    return gathers() || scatters() || schedule_.kind == CollectiveKind::alltoall ? ranks_ : 1;
  }

  int largest_declared(BufferKind buffer) const {
    int largest = 0;
    for (const Gpu& gpu : schedule_.gpus) largest = std::max(largest, gpu.declared(buffer));
    return largest;
  }

  /// Returns the number of chunks in the larger of the input and the output.
  int larger_buffer_chunks() const {
    const int chunks = schedule_.chunks_per_loop;
    const int declared = largest_declared(gathers() ? BufferKind::output : BufferKind::input);
    return kind_is_either(CollectiveKind::gather, CollectiveKind::scatter) &&
                   declared == ranks_ * chunks
               ? declared
               : chunks;
  }

  int size(int rank, BufferKind buffer) const {
    const bool input = buffer == BufferKind::input;
    if (buffer == BufferKind::scratch)
      return std::ranges::find(schedule_.gpus, rank, &Gpu::id)->declared(buffer);
    const bool is_one_part = input ? gathers() : scatters();
    if (schedule_.kind != CollectiveKind::custom)
      return is_one_part ? larger_buffer_chunks() / ranks_ : larger_buffer_chunks();
    if (const auto& own = schedule_.specification)
      return input ? own->input_chunks(rank) : own->output_chunks(rank);
    return largest_declared(buffer);
  }

  /// Returns the key of chunk `i` of the range at `at`. In place, outputs map onto the input
  /// buffer.
  ChunkKey chunk_key(int rank, Address at, int i) const {
    if (!in_place_ || at.buffer == BufferKind::scratch) return {rank, at.buffer, at.offset + i};
    const bool inner = at.buffer == BufferKind::input ? gathers() : scatters();
    return {rank, BufferKind::input,
            (inner ? rank * larger_buffer_chunks() / ranks_ : 0) + at.offset + i};
  }

  bool header_is_valid() const {
    std::multiset<int> ids;
    for (const Gpu& gpu : schedule_.gpus) {
      if (std::ranges::min(gpu.chunks) < 0) return false;
      ids.insert(gpu.id);
    }
    if (ranks_ < 1 || length(ids) != ranks_ || schedule_.chunks_per_loop < 1) return false;
    for (int rank = 0; rank < ranks_; ++rank)
      if (ids.count(rank) != 1) return false;
    if (has_root(schedule_.kind) && schedule_.root && !ids.contains(*schedule_.root)) return false;
    if (schedule_.kind == CollectiveKind::custom)
      return schedule_.specification ||
             size(0, BufferKind::input) + size(0, BufferKind::output) > 0;
    return larger_buffer_chunks() % parts() == 0;
  }

  bool blocks_are_valid() const {
    std::set<std::tuple<int, int, int, int>> taken;
    for (const Gpu& gpu : schedule_.gpus)
      for (const ThreadBlock& block : gpu.blocks) {
        const auto peer_is_valid = [&](int side, std::optional<int> peer) {
          return !peer || (*peer >= 0 && *peer < ranks_ && *peer != gpu.id &&
                           taken.emplace(gpu.id, side, *peer, block.channel).second);
        };
        if (block.id < 0 || !taken.emplace(gpu.id, 0, block.id, 0).second || block.channel < 0 ||
            block.channel >= schedule_.channels || !peer_is_valid(1, block.send_peer) ||
            !peer_is_valid(2, block.recv_peer))
          return false;
      }
    return true;
  }

  bool resolve_dependencies() {
    for (ReferenceStep& node : nodes_) {
      const auto& after = node.step->after;
      if (!after) continue;
      const auto signaler = std::ranges::find_if(nodes_, [&](const ReferenceStep& other) {
        return other.rank == node.rank && other.block->id == after->block && other.step->signals &&
               other.step->type != StepType::nop &&
               other.step - other.block->steps.data() >= after->position;
      });
      if (signaler == nodes_.end()) return false;
      node.awaited = static_cast<int>(signaler - nodes_.begin());
    }
    return true;
  }

  bool match_messages() {
    std::map<ConnectionKey, std::deque<int>> sent;
    for (int node = 0; node < length(nodes_); ++node)
      if (sends(nodes_[node].step->type)) sent[nodes_[node].out()].push_back(node);
    for (ReferenceStep& node : nodes_) {
      if (!receives(node.step->type)) continue;
      std::deque<int>& queue = sent[node.in()];
      if (queue.empty() || nodes_[queue.front()].step->count != node.step->count) return false;
      node.sender = queue.front();
      queue.pop_front();
    }
    return std::ranges::all_of(sent, [](const auto& entry) { return entry.second.empty(); });
  }

  bool has_bad_range() {
    return std::ranges::any_of(nodes_, [&](const ReferenceStep& node) {
      const Step& step = *node.step;
      const auto outside = [&](Address at) {
        return at.offset < 0 || at.offset + step.count > size(node.rank, at.buffer);
      };
      if (step.type == StepType::nop) return false;
      if (step.count < 1 || (reads_src(step.type) && outside(step.src)) ||
          (writes_dst(step.type) && outside(step.dst)))
        return true;
      for (int i = 1; i < step.count && reads_src(step.type) && writes_dst(step.type); ++i)
        if (chunk_key(node.rank, step.src, i) == chunk_key(node.rank, step.dst, 0) ||
            chunk_key(node.rank, step.src, 0) == chunk_key(node.rank, step.dst, i))
          return true;
      return false;
    });
  }

  /// Returns true if a message can hold as few as `message_chunks` at some size up to maxBytes.
  bool is_in_range(int message_chunks) const {
    const std::array<std::int64_t, 3> bytes{
        kind_is_either(CollectiveKind::broadcast, CollectiveKind::reduce) ? 512 << 10 : 2 << 20,
        32'768, 576'000};
    const std::int64_t max_bytes = schedule_.max_bytes.value_or(0);
    return max_bytes == 0 ||
           message_chunks >= std::clamp<std::int64_t>(bytes[static_cast<int>(schedule_.protocol)] *
                                                          schedule_.chunks_per_loop / max_bytes,
                                                      1, 71);
  }

  /// Moves one message at a time, and returns true if every step finishes. Records the order in
  /// which the steps finished in `order_`.
  bool finishes(int message_chunks) {
    const int depth = schedule_.protocol == Protocol::simple ? 2 : 8;
    std::map<ConnectionKey, int> queued;
    std::vector<int> left;
    for (const ReferenceStep& node : nodes_)
      left.push_back(node.step->type == StepType::nop
                         ? 1
                         : (node.step->count + message_chunks - 1) / message_chunks);
    const auto done = [&](int node) { return node == none || left[node] == 0; };
    const auto try_step = [&](int number) {
      const ReferenceStep& node = nodes_[number];
      const StepType type = node.step->type;
      if (done(number) || !done(node.previous) || !done(node.awaited)) return false;
      if ((receives(type) && queued[node.in()] == 0) ||
          (sends(type) && queued[node.out()] == depth))
        return false;
      if (receives(type)) --queued[node.in()];
      if (sends(type)) ++queued[node.out()];
      if (--left[number] == 0) order_.push_back(number);
      return true;
    };
    order_.clear();
    for (bool moved = true; std::exchange(moved, false);)
      for (int number = 0; number < length(nodes_); ++number) moved |= try_step(number);
    return order_.size() == nodes_.size();
  }

  /// Fills `before_` with the transitive closure of happens-before. Event 2k is the start of step
  /// k, and event 2k+1 is its end.
  void compute_happens_before() {
    before_.assign(2 * nodes_.size(), {});
    const auto follow = [&](int later, int earlier) {
      if (earlier < 0) return;
      before_[later].insert(earlier);
      before_[later].insert(before_[earlier].begin(), before_[earlier].end());
    };
    for (const int k : order_) {
      follow(2 * k, 2 * nodes_[k].previous + 1);
      follow(2 * k, 2 * nodes_[k].awaited + 1);
      follow(2 * k, 2 * nodes_[k].sender);
      follow(2 * k + 1, 2 * k);
      follow(2 * k + 1, 2 * nodes_[k].sender + 1);
    }
  }

  bool is_no_op(const ReferenceStep& node) const {
    return node.step->type == StepType::nop ||
           (node.step->type == StepType::cpy &&
            chunk_key(node.rank, node.step->src, 0) == chunk_key(node.rank, node.step->dst, 0));
  }

  int chain_head_of(int node) const {
    while (nodes_[node].sender != none) node = nodes_[node].sender;
    return node;
  }

  bool has_race() {
    std::map<ChunkKey, std::vector<std::tuple<int, int, bool>>> accesses;  // step, index, is_write
    for (const int k : order_)
      for (int i = 0; !is_no_op(nodes_[k]) && i < nodes_[k].step->count; ++i) {
        const Step& step = *nodes_[k].step;
        if (reads_src(step.type))
          accesses[chunk_key(nodes_[k].rank, step.src, i)].emplace_back(k, i, false);
        if (writes_dst(step.type))
          accesses[chunk_key(nodes_[k].rank, step.dst, i)].emplace_back(k, i, true);
      }
    const auto race = [&](const auto& one, const auto& other) {
      const auto [x, i, x_writes] = one;
      const auto [y, j, y_writes] = other;
      const bool ordered = x == y || before_[2 * y].contains(2 * x + 1) ||
                           before_[2 * x].contains(2 * y + 1) ||
                           (chain_head_of(x) == chain_head_of(y) && i == j);
      return (x_writes || y_writes) && !ordered;
    };
    return std::ranges::any_of(accesses, [&](const auto& entry) {
      return std::ranges::find_first_of(entry.second, entry.second, race) != entry.second.end();
    });
  }

  /// Executes the steps on multisets, and returns true if a step reads an undefined chunk. Records
  /// the final value of each chunk in `contents_`.
  bool reads_undefined() {
    contents_.clear();
    for (int rank = 0; rank < ranks_; ++rank)
      for (int i = 0; i < size(rank, BufferKind::input); ++i)
        contents_[chunk_key(rank, {BufferKind::input, 0}, i)] = {{{rank, i}, 1}};
    std::map<std::pair<int, int>, InputMultiset> sent;
    bool undefined = false;
    for (const int k : order_)
      for (int i = 0; !is_no_op(nodes_[k]) && i < nodes_[k].step->count; ++i) {
        const Step& step = *nodes_[k].step;
        InputMultiset sum = sent[{nodes_[k].sender, i}];
        const auto add = [&](Address at) {
          const InputMultiset& operand = contents_[chunk_key(nodes_[k].rank, at, i)];
          undefined |= operand.empty();
          for (const auto& [input, times] : operand) sum[input] += times;
        };
        if (reads_src(step.type)) add(step.src);
        if (step.type == StepType::re) add(step.dst);
        if (writes_dst(step.type)) contents_[chunk_key(nodes_[k].rank, step.dst, i)] = sum;
        sent[{k, i}] = sum;
      }
    return undefined;
  }

  bool computes(const Collective& collective) {
    for (int rank = 0; rank < ranks_; ++rank)
      for (int i = 0; i < collective.output_chunks(rank); ++i) {
        InputMultiset expected;
        for (const Source& source : collective.sources(rank, i).value_or(Sources{}))
          for (int k = 0; k < source.ranks; ++k) ++expected[{source.rank + k, source.index}];
        if (!expected.empty() && expected != contents_[chunk_key(rank, {BufferKind::output, 0}, i)])
          return false;
      }
    return true;
  }

  bool has_wrong_result() {
    reads_undefined();
    if (schedule_.kind == CollectiveKind::custom)
      return schedule_.specification && !computes(*schedule_.specification);
    const int chunks = larger_buffer_chunks() / parts();
    for (int root = 0; root < ranks_; ++root)
      if ((!has_root(schedule_.kind) || schedule_.root.value_or(root) == root) &&
          computes({schedule_.kind, {.ranks = ranks_, .chunks = chunks, .root = root}}))
        return false;
    return true;
  }

  const Schedule& schedule_;
  int ranks_;
  bool in_place_ = false;
  std::vector<ReferenceStep> nodes_;
  std::vector<int> order_;
  std::vector<std::set<int>> before_;
  std::map<ChunkKey, InputMultiset> contents_;
};

}  // namespace

std::string reference_verdict(const Schedule& schedule) {
  return ReferenceVerifier(schedule).verdict();
}

}  // namespace tutti::test
