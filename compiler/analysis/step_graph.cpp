#include <tutti/compiler/analysis/step_graph.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

namespace tutti {
namespace {

/// The sending or receiving end of a connection. Sorting puts the ends of a connection together.
struct BlockEndpoint {
  int from;
  int to;
  int channel;
  bool receives;
  int block;

  auto operator<=>(const BlockEndpoint&) const = default;
  bool same_connection(const BlockEndpoint& other) const {
    return from == other.from && to == other.to && channel == other.channel;
  }
};

class StepGraphBuilder {
 public:
  StepGraphBuilder(const Schedule& schedule, const DiagnosticHandler& on_error)
      : schedule_(schedule), on_error_(on_error) {
    step_graph_.file = schedule.file;
  }

  std::optional<StepGraph> build() {
    // Each stage assumes that the earlier stages found no error.
    for (const auto stage :
         {&StepGraphBuilder::check_header, &StepGraphBuilder::index_ranks,
          &StepGraphBuilder::number_steps, &StepGraphBuilder::resolve_dependencies,
          &StepGraphBuilder::connect, &StepGraphBuilder::find_relay_chains}) {
      (this->*stage)();
      if (failed_) return std::nullopt;
    }
    return std::move(step_graph_);
  }

 private:
  FileLocation location(int line) const { return FileLocation(schedule_.file, line); }

  void fail(int line, std::string message, std::string help = {}, std::vector<Note> notes = {}) {
    failed_ = true;
    if (on_error_)
      on_error_({.place = location(line),
                 .message = std::move(message),
                 .notes = std::move(notes),
                 .help = std::move(help)});
  }

  void check_header() {
    if (schedule_.ranks < 1 || schedule_.ranks > limits::ranks)
      fail(schedule_.line, fmt::format("ngpus is {}, but a schedule has 1 to {} ranks",
                                       schedule_.ranks, limits::ranks));
    if (schedule_.chunks_per_loop < (schedule_.boxes() == nullptr ? 1 : 0))
      fail(schedule_.line, fmt::format("nchunksperloop is {}, so the schedule has no chunks",
                                       schedule_.chunks_per_loop));
    if (std::min(schedule_.min_bytes.value_or(0), schedule_.max_bytes.value_or(0)) < 0)
      fail(schedule_.line, "minBytes and maxBytes cannot be negative");
  }

  void index_ranks() {
    step_graph_.gpus.resize(schedule_.ranks);
    for (const Gpu& gpu : schedule_.gpus) {
      if (gpu.id < 0 || gpu.id >= schedule_.ranks)
        fail(gpu.line, fmt::format("there is no rank {}: ngpus is {}", gpu.id, schedule_.ranks));
      else if (const Gpu* duplicate = std::exchange(step_graph_.gpus[gpu.id], &gpu))
        fail(gpu.line, fmt::format("rank {} is defined twice", gpu.id), {},
             {{location(duplicate->line), "the other definition is here"}});
      if (std::ranges::min(gpu.chunks) < 0)
        fail(gpu.line, fmt::format("a buffer of rank {} has a negative size", gpu.id));
    }
    for (int rank = 0; rank < schedule_.ranks; ++rank)
      if (step_graph_.gpus[rank] == nullptr)
        fail(schedule_.line, fmt::format("rank {} is missing: ngpus is {}", rank, schedule_.ranks),
             fmt::format("a rank with nothing to do still needs <gpu id=\"{}\"/>", rank));
  }

  void number_steps() {
    std::size_t steps = 0;
    for (const Gpu* gpu : step_graph_.gpus) {
      step_graph_.first_blocks.push_back(length(step_graph_.blocks));
      for (const ThreadBlock& block : gpu->blocks) {
        step_graph_.blocks.push_back({.source = &block, .rank = gpu->id});
        steps += block.steps.size();
      }
      std::ranges::sort(
          step_graph_.blocks.begin() + step_graph_.first_blocks.back(), step_graph_.blocks.end(),
          {}, [](const StepGraph::Block& block) { return std::pair(id_of(block), block.source); });
    }
    step_graph_.first_blocks.push_back(length(step_graph_.blocks));
    if (steps > limits::steps)
      return fail(schedule_.line,
                  fmt::format("{} steps are past the limit of {}", steps, limits::steps));

    step_graph_.nodes.reserve(steps);
    for (int number = 0; number < length(step_graph_.blocks); ++number) {
      StepGraph::Block& block = step_graph_.blocks[number];
      block.first = length(step_graph_.nodes);
      for (const Step& step : block.source->steps)
        step_graph_.nodes.push_back(
            {.step = &step, .block = number, .chain_head = length(step_graph_.nodes)});
      block.end = length(step_graph_.nodes);
      check_block(number);
      for (int node = block.first; node < block.end; ++node) check_step(node);
    }
  }

  void check_block(int number) {
    const int rank = step_graph_.blocks[number].rank;
    const ThreadBlock& block = *step_graph_.blocks[number].source;
    const auto subject = [&] { return fmt::format("block {} of rank {}", block.id, rank); };
    if (block.id < 0) fail(block.line, subject() + " has a negative id");
    if (number > step_graph_.first_blocks[rank] &&
        id_of(step_graph_.blocks[number - 1]) == block.id)
      fail(block.line, subject() + " is defined twice", {},
           {{location(step_graph_.blocks[number - 1].source->line),
             "the other definition is here"}});
    for (const std::optional<int>& peer : {block.send_peer, block.recv_peer})
      if (peer && (*peer < 0 || *peer >= schedule_.ranks || *peer == rank))
        fail(block.line, fmt::format("{} cannot have rank {} as a peer", subject(), *peer),
             fmt::format("name another of the ranks 0 to {}, or -1 for none", schedule_.ranks - 1));
    if (block.channel < 0 || block.channel >= schedule_.channels)
      fail(block.line, fmt::format("{} is on channel {}, but nchannels is {}", subject(),
                                   block.channel, schedule_.channels));
  }

  void check_step(int node) {
    const Step& step = step_graph_.step(node);
    const ThreadBlock& block = *step_graph_.block_of(node).source;
    if (step.type == StepType::nop) return;
    if (step.count < 1)
      fail(step.line, fmt::format("cnt is {}, but a step covers at least 1 chunk", step.count));
    if (sends(step.type) && !block.send_peer)
      fail(step.line, step_graph_.describe(node) + " sends, but its block has send=\"-1\"");
    if (receives(step.type) && !block.recv_peer)
      fail(step.line, step_graph_.describe(node) + " receives, but its block has recv=\"-1\"");
    const bool was_within_limit = total_count_ <= limits::step_chunks;
    total_count_ += std::max(step.count, 0);
    if (was_within_limit && total_count_ > limits::step_chunks)
      fail(step.line, fmt::format("with this step, the counts add up past the limit of {} chunks",
                                  limits::step_chunks));
  }

  void resolve_dependencies() {
    // Indexed by node: the first step of the same block, at or after that node, that signals.
    std::vector<int> next_signal(step_graph_.nodes.size());
    for (const StepGraph::Block& block : step_graph_.blocks)
      for (int node = block.end - 1, next = none; node >= block.first; --node) {
        const Step& step = step_graph_.step(node);
        if (step.signals && step.type != StepType::nop) next = node;
        next_signal[node] = next;
      }

    for (int node = 0; node < length(step_graph_.nodes); ++node) {
      const Step& step = step_graph_.step(node);
      if (!step.after) continue;
      const auto [id, position] = *step.after;
      const StepGraph::Block* block = find_block(step_graph_.block_of(node).rank, id);
      if (block == nullptr) {
        fail(step.line, fmt::format("{} waits for block {}, which its rank does not have",
                                    step_graph_.describe(node), id));
        continue;
      }
      if (const int from = std::max(position, 0); from < block->end - block->first)
        step_graph_.nodes[node].after = next_signal[block->first + from];
      if (step_graph_.nodes[node].after == none)
        fail(step.line,
             fmt::format("{} waits for step {} of block {}, but no step signals there or later",
                         step_graph_.describe(node), position, id),
             "set hasdep=\"1\" on the step that it waits for; a nop never signals",
             {{location(block->source->line),
               "that block has " + pluralize(block->end - block->first, "step")}});
    }
  }

  const StepGraph::Block* find_block(int rank, int id) const {
    const auto end = step_graph_.blocks.begin() + step_graph_.first_blocks[rank + 1];
    const auto found = std::ranges::lower_bound(
        step_graph_.blocks.begin() + step_graph_.first_blocks[rank], end, id, {}, id_of);
    return found != end && id_of(*found) == id ? &*found : nullptr;
  }

  /// Pairs the sending and the receiving block of each connection, and matches their messages.
  void connect() {
    std::vector<BlockEndpoint> ends;
    for (int number = 0; number < length(step_graph_.blocks); ++number) {
      const int rank = step_graph_.blocks[number].rank;
      const ThreadBlock& block = *step_graph_.blocks[number].source;
      if (block.send_peer) ends.push_back({rank, *block.send_peer, block.channel, false, number});
      if (block.recv_peer) ends.push_back({*block.recv_peer, rank, block.channel, true, number});
    }
    std::ranges::sort(ends);

    for (auto end = ends.begin(); end != ends.end();) {
      const BlockEndpoint connection = *end;
      std::array owners{none, none};
      bool has_duplicate = false;
      for (; end != ends.end() && end->same_connection(connection); ++end)
        if (const int duplicate = std::exchange(owners[end->receives ? 1 : 0], end->block);
            duplicate != none) {
          report_duplicate_end(*end, duplicate);
          has_duplicate = true;
        }
      if (!has_duplicate) match_messages(connection, owners[0], owners[1]);
    }
  }

  void report_duplicate_end(const BlockEndpoint& end, int duplicate) {
    const StepGraph::Block& block = step_graph_.blocks[end.block];
    fail(block.source->line,
         fmt::format("blocks {} and {} of rank {} both {} rank {} on channel {}",
                     id_of(step_graph_.blocks[duplicate]), id_of(block), block.rank,
                     end.receives ? "receive from" : "send to", end.receives ? end.from : end.to,
                     end.channel),
         "a connection has one block at each end: move one of them to another channel",
         {{location(step_graph_.blocks[duplicate].source->line), "the other block is here"}});
  }

  /// Returns the first step of `block`, at or after `node`, whose type passes `test`, or `none`.
  int next_step(int block, int node, bool (*test)(StepType)) const {
    if (block == none) return none;
    for (node = std::max(node, step_graph_.blocks[block].first);
         node < step_graph_.blocks[block].end; ++node)
      if (test(step_graph_.step(node).type)) return node;
    return none;
  }

  void match_messages(const BlockEndpoint& connection, int producer, int consumer) {
    if (producer != none && consumer != none) {
      step_graph_.blocks[producer].consumer = consumer;
      step_graph_.blocks[consumer].producer = producer;
    }
    int sender = none;
    int receiver = none;
    for (int message = 0;; ++message) {
      sender = next_step(producer, sender + 1, sends);
      receiver = next_step(consumer, receiver + 1, receives);
      if (sender == none && receiver == none) return;
      if (sender == none || receiver == none)
        return report_unmatched(connection, std::max(sender, receiver), sender == none, message);
      if (step_graph_.step(sender).count != step_graph_.step(receiver).count)
        return fail(step_graph_.step(receiver).line,
                    fmt::format("{} receives {}, but the matching send has {}",
                                step_graph_.describe(receiver),
                                pluralize(step_graph_.step(receiver).count, "chunk"),
                                step_graph_.step(sender).count),
                    "on each connection, the k-th send matches the k-th receive",
                    {{location(step_graph_.step(sender).line),
                      "the matching send is " + step_graph_.describe(sender)}});
      step_graph_.nodes[sender].receiver = receiver;
      step_graph_.nodes[receiver].sender = sender;
    }
  }

  void report_unmatched(const BlockEndpoint& connection, int node, bool receives, int matched) {
    fail(step_graph_.step(node).line,
         fmt::format("{} is unmatched: on channel {}, rank {} {} {} {} rank {}",
                     step_graph_.describe(node), connection.channel,
                     receives ? connection.from : connection.to, receives ? "sends" : "receives",
                     matched == 0 ? "nothing" : "only " + pluralize(matched, "message"),
                     receives ? "to" : "from", receives ? connection.to : connection.from),
         "add the matching send or receive, or check the peers and the channel of both blocks");
  }

  void find_relay_chains() {
    for (int head = 0; head < length(step_graph_.nodes); ++head)
      if (step_graph_.nodes[head].sender == none)
        for (int node = head; node != none; node = step_graph_.nodes[node].receiver)
          step_graph_.nodes[node].chain_head = head;
  }

  static int id_of(const StepGraph::Block& block) { return block.source->id; }

  const Schedule& schedule_;
  const DiagnosticHandler& on_error_;
  bool failed_ = false;
  StepGraph step_graph_;
  std::int64_t total_count_ = 0;  // The sum of the counts of the steps checked so far.
};

}  // namespace

std::string StepGraph::describe(int node) const {
  const Block& block = block_of(node);
  return describe_step(block.rank, block.source->id, position(node), step(node));
}

std::optional<StepGraph> build_step_graph(const Schedule& schedule,
                                          const DiagnosticHandler& on_error) {
  return StepGraphBuilder(schedule, on_error).build();
}

}  // namespace tutti
