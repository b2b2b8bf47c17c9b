#include <tutti/dsl/support/index.h>
#include <tutti/tests/compiler/verify/model.h>

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <tuple>
#include <utility>

namespace tutti::test {
namespace {

using Connection = std::tuple<int, int, int>;       // from, to, channel
using Cell = std::tuple<int, BufferKind, int>;      // rank, buffer, index
using Sum = std::map<std::pair<int, int>, double>;  // how often it holds each rank's each input

struct Node {
  int rank;
  const ThreadBlock* block;
  const Step* step;
  int previous = none;
  int awaited = none;
  int sender = none;

  Connection out() const { return {rank, block->send_peer.value_or(none), block->channel}; }
  Connection in() const { return {block->recv_peer.value_or(none), rank, block->channel}; }
};

class Model {
 public:
  explicit Model(const Schedule& schedule) : schedule_(schedule), n_(schedule.ranks) {
    for (const Gpu& gpu : schedule.gpus)
      for (const ThreadBlock& block : gpu.blocks)
        for (const Step& step : block.steps)
          nodes_.push_back(
              {gpu.id, &block, &step, &step == block.steps.data() ? none : length(nodes_) - 1});
  }

  std::string verdict() {
    const auto in_some_placement = [&](bool (Model::*fault)()) {
      return std::ranges::any_of(std::array{false, true}, [&](bool in_place) {
        in_place_ = in_place;
        return (in_place ? schedule_.in_place
                         : !schedule_.in_place || schedule_.out_of_place == true) &&
               (this->*fault)();
      });
    };
    if (!header_fits() || !blocks_fit() || !dependencies_fit() || !messages_fit() ||
        in_some_placement(&Model::has_bad_range))
      return "malformed";
    for (int a = 71; a >= 1; --a)
      if (is_in_range(a) && !finishes(a)) return "deadlock";
    finishes(71);
    close_order();
    if (in_some_placement(&Model::races)) return "race";
    if (in_some_placement(&Model::reads_undefined)) return "uninitialized";
    return in_some_placement(&Model::is_wrong) ? "wrong-result" : "ok";
  }

 private:
  bool is(CollectiveKind a, CollectiveKind b) const {
    return schedule_.kind == a || schedule_.kind == b;
  }
  bool gathers() const { return is(CollectiveKind::allgather, CollectiveKind::gather); }
  bool scatters() const { return is(CollectiveKind::reducescatter, CollectiveKind::scatter); }

  int parts() const {
    return gathers() || scatters() || schedule_.kind == CollectiveKind::alltoall ? n_ : 1;
  }

  int largest_declared(BufferKind buffer) const {
    int largest = 0;
    for (const Gpu& gpu : schedule_.gpus) largest = std::max(largest, gpu.declared(buffer));
    return largest;
  }

  int whole() const {
    const int chunks = schedule_.chunks_per_loop;
    const int declared = largest_declared(gathers() ? BufferKind::output : BufferKind::input);
    return is(CollectiveKind::gather, CollectiveKind::scatter) && declared == n_ * chunks ? declared
                                                                                          : chunks;
  }

  int size(int rank, BufferKind buffer) const {
    const bool input = buffer == BufferKind::input;
    if (buffer == BufferKind::scratch)
      return std::ranges::find(schedule_.gpus, rank, &Gpu::id)->declared(buffer);
    const bool is_one_part = input ? gathers() : scatters();
    if (schedule_.kind != CollectiveKind::custom) return is_one_part ? whole() / n_ : whole();
    if (const auto& own = schedule_.specification)
      return input ? own->input_chunks(rank) : own->output_chunks(rank);
    return largest_declared(buffer);
  }

  Cell cell(int rank, Address at, int i) const {
    if (!in_place_ || at.buffer == BufferKind::scratch) return {rank, at.buffer, at.offset + i};
    const bool inner = at.buffer == BufferKind::input ? gathers() : scatters();
    return {rank, BufferKind::input, (inner ? rank * whole() / n_ : 0) + at.offset + i};
  }

  bool header_fits() const {
    std::multiset<int> ids;
    for (const Gpu& gpu : schedule_.gpus) {
      if (std::ranges::min(gpu.chunks) < 0) return false;
      ids.insert(gpu.id);
    }
    if (n_ < 1 || length(ids) != n_ || schedule_.chunks_per_loop < 1) return false;
    for (int rank = 0; rank < n_; ++rank)
      if (ids.count(rank) != 1) return false;
    if (has_root(schedule_.kind) && schedule_.root && !ids.contains(*schedule_.root)) return false;
    if (schedule_.kind == CollectiveKind::custom)
      return schedule_.specification ||
             size(0, BufferKind::input) + size(0, BufferKind::output) > 0;
    return whole() % parts() == 0;
  }

  bool blocks_fit() const {
    std::set<std::tuple<int, int, int, int>> taken;
    for (const Gpu& gpu : schedule_.gpus)
      for (const ThreadBlock& block : gpu.blocks) {
        const auto peer_fits = [&](int side, std::optional<int> peer) {
          return !peer || (*peer >= 0 && *peer < n_ && *peer != gpu.id &&
                           taken.emplace(gpu.id, side, *peer, block.channel).second);
        };
        if (block.id < 0 || !taken.emplace(gpu.id, 0, block.id, 0).second || block.channel < 0 ||
            block.channel >= schedule_.channels || !peer_fits(1, block.send_peer) ||
            !peer_fits(2, block.recv_peer))
          return false;
      }
    return true;
  }

  bool dependencies_fit() {
    for (Node& node : nodes_) {
      const auto& after = node.step->after;
      if (!after) continue;
      const auto signaller = std::ranges::find_if(nodes_, [&](const Node& other) {
        return other.rank == node.rank && other.block->id == after->block && other.step->signals &&
               other.step->type != StepType::nop &&
               other.step - other.block->steps.data() >= after->position;
      });
      if (signaller == nodes_.end()) return false;
      node.awaited = static_cast<int>(signaller - nodes_.begin());
    }
    return true;
  }

  bool messages_fit() {
    std::map<Connection, std::deque<int>> sent;
    for (int node = 0; node < length(nodes_); ++node)
      if (sends(nodes_[node].step->type)) sent[nodes_[node].out()].push_back(node);
    for (Node& node : nodes_) {
      if (!receives(node.step->type)) continue;
      std::deque<int>& queue = sent[node.in()];
      if (queue.empty() || nodes_[queue.front()].step->count != node.step->count) return false;
      node.sender = queue.front();
      queue.pop_front();
    }
    return std::ranges::all_of(sent, [](const auto& entry) { return entry.second.empty(); });
  }

  bool has_bad_range() {
    return std::ranges::any_of(nodes_, [&](const Node& node) {
      const Step& step = *node.step;
      const auto outside = [&](Address at) {
        return at.offset < 0 || at.offset + step.count > size(node.rank, at.buffer);
      };
      if (step.type == StepType::nop) return false;
      if (step.count < 1 || (reads_src(step.type) && outside(step.src)) ||
          (writes_dst(step.type) && outside(step.dst)))
        return true;
      for (int i = 1; i < step.count && reads_src(step.type) && writes_dst(step.type); ++i)
        if (cell(node.rank, step.src, i) == cell(node.rank, step.dst, 0) ||
            cell(node.rank, step.src, 0) == cell(node.rank, step.dst, i))
          return true;
      return false;
    });
  }

  /// Whether some size up to maxBytes has that many chunks a message.
  bool is_in_range(int a) const {
    const std::array<std::int64_t, 3> bytes{
        is(CollectiveKind::broadcast, CollectiveKind::reduce) ? 512 << 10 : 2 << 20, 32'768,
        576'000};
    const std::int64_t most = schedule_.max_bytes.value_or(0);
    return most == 0 || a >= std::clamp<std::int64_t>(bytes[static_cast<int>(schedule_.protocol)] *
                                                          schedule_.chunks_per_loop / most,
                                                      1, 71);
  }

  /// Moves one message at a time, and leaves the order in which the steps ended.
  bool finishes(int a) {
    const int depth = schedule_.protocol == Protocol::simple ? 2 : 8;
    std::map<Connection, int> queued;
    std::vector<int> left;
    for (const Node& node : nodes_)
      left.push_back(node.step->type == StepType::nop ? 1 : (node.step->count + a - 1) / a);
    const auto done = [&](int node) { return node == none || left[node] == 0; };
    const auto try_step = [&](int number) {
      const Node& node = nodes_[number];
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

  /// Event 2k is the beginning of step k, and event 2k+1 its end.
  void close_order() {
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

  bool is_idle(const Node& node) const {
    return node.step->type == StepType::nop ||
           (node.step->type == StepType::cpy &&
            cell(node.rank, node.step->src, 0) == cell(node.rank, node.step->dst, 0));
  }

  int stream_of(int node) const {
    while (nodes_[node].sender != none) node = nodes_[node].sender;
    return node;
  }

  bool races() {
    std::map<Cell, std::vector<std::tuple<int, int, bool>>> accesses;  // step, its chunk, writes
    for (const int k : order_)
      for (int i = 0; !is_idle(nodes_[k]) && i < nodes_[k].step->count; ++i) {
        const Step& step = *nodes_[k].step;
        if (reads_src(step.type))
          accesses[cell(nodes_[k].rank, step.src, i)].emplace_back(k, i, false);
        if (writes_dst(step.type))
          accesses[cell(nodes_[k].rank, step.dst, i)].emplace_back(k, i, true);
      }
    const auto race = [&](const auto& one, const auto& other) {
      const auto [x, i, x_writes] = one;
      const auto [y, j, y_writes] = other;
      const bool ordered = x == y || before_[2 * y].contains(2 * x + 1) ||
                           before_[2 * x].contains(2 * y + 1) ||
                           (stream_of(x) == stream_of(y) && i == j);
      return (x_writes || y_writes) && !ordered;
    };
    return std::ranges::any_of(accesses, [&](const auto& entry) {
      return std::ranges::find_first_of(entry.second, entry.second, race) != entry.second.end();
    });
  }

  /// Leaves what each cell holds.
  bool reads_undefined() {
    held_.clear();
    for (int rank = 0; rank < n_; ++rank)
      for (int i = 0; i < size(rank, BufferKind::input); ++i)
        held_[cell(rank, {BufferKind::input, 0}, i)] = {{{rank, i}, 1}};
    std::map<std::pair<int, int>, Sum> sent;
    bool undefined = false;
    for (const int k : order_)
      for (int i = 0; !is_idle(nodes_[k]) && i < nodes_[k].step->count; ++i) {
        const Step& step = *nodes_[k].step;
        Sum sum = sent[{nodes_[k].sender, i}];
        const auto add = [&](Address at) {
          const Sum& there = held_[cell(nodes_[k].rank, at, i)];
          undefined |= there.empty();
          for (const auto& [input, times] : there) sum[input] += times;
        };
        if (reads_src(step.type)) add(step.src);
        if (step.type == StepType::re) add(step.dst);
        if (writes_dst(step.type)) held_[cell(nodes_[k].rank, step.dst, i)] = sum;
        sent[{k, i}] = sum;
      }
    return undefined;
  }

  bool computes(const Collective& collective) {
    for (int rank = 0; rank < n_; ++rank)
      for (int i = 0; i < collective.output_chunks(rank); ++i) {
        Sum wanted;
        for (const Source& source : collective.sources(rank, i).value_or(Sources{}))
          for (int k = 0; k < source.ranks; ++k) ++wanted[{source.rank + k, source.index}];
        if (!wanted.empty() && wanted != held_[cell(rank, {BufferKind::output, 0}, i)])
          return false;
      }
    return true;
  }

  bool is_wrong() {
    reads_undefined();
    if (schedule_.kind == CollectiveKind::custom)
      return schedule_.specification && !computes(*schedule_.specification);
    const int chunks = whole() / parts();
    for (int root = 0; root < n_; ++root)
      if ((!has_root(schedule_.kind) || schedule_.root.value_or(root) == root) &&
          computes({schedule_.kind, {.ranks = n_, .chunks = chunks, .root = root}}))
        return false;
    return true;
  }

  const Schedule& schedule_;
  int n_;
  bool in_place_ = false;
  std::vector<Node> nodes_;
  std::vector<int> order_;
  std::vector<std::set<int>> before_;
  std::map<Cell, Sum> held_;
};

}  // namespace

std::string model_verdict(const Schedule& schedule) { return Model(schedule).verdict(); }

}  // namespace tutti::test
