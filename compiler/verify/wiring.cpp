#include <tutti/compiler/verify/wiring.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

namespace tutti {
namespace {

/// One end of a connection.
struct End {
  int from;
  int to;
  int channel;
  bool receives;
  int block;

  auto operator<=>(const End&) const = default;
  bool same_connection(const End& other) const {
    return from == other.from && to == other.to && channel == other.channel;
  }
};

class Wirer {
 public:
  Wirer(const Schedule& schedule, Findings& findings) : schedule_(schedule), findings_(findings) {}

  std::optional<Wiring> wire() {
    // Each stage leans on those before it.
    for (const auto stage :
         {&Wirer::check_header, &Wirer::find_ranks, &Wirer::number_steps,
          &Wirer::resolve_dependencies, &Wirer::connect, &Wirer::follow_streams}) {
      (this->*stage)();
      if (findings_.failed()) return std::nullopt;
    }
    return std::move(wiring_);
  }

 private:
  void fail(int line, std::string message, std::string help = {}, std::vector<Note> notes = {}) {
    findings_.add(FindingKind::malformed, {.place = findings_.at(line),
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

  void find_ranks() {
    wiring_.gpus.resize(schedule_.ranks);
    for (const Gpu& gpu : schedule_.gpus) {
      if (gpu.id < 0 || gpu.id >= schedule_.ranks)
        fail(gpu.line, fmt::format("there is no rank {}: ngpus is {}", gpu.id, schedule_.ranks));
      else if (const Gpu* twin = std::exchange(wiring_.gpus[gpu.id], &gpu))
        fail(gpu.line, fmt::format("rank {} stands twice", gpu.id), {},
             {{findings_.at(twin->line), "here is the other"}});
      if (std::ranges::min(gpu.chunks) < 0)
        fail(gpu.line, fmt::format("a buffer of rank {} has a negative size", gpu.id));
    }
    for (int rank = 0; rank < schedule_.ranks; ++rank)
      if (wiring_.gpus[rank] == nullptr)
        fail(schedule_.line, fmt::format("rank {} is missing: ngpus is {}", rank, schedule_.ranks),
             fmt::format("a rank with nothing to do still needs <gpu id=\"{}\"/>", rank));
  }

  void number_steps() {
    std::size_t steps = 0;
    for (const Gpu* gpu : wiring_.gpus) {
      wiring_.first_blocks.push_back(length(wiring_.blocks));
      for (const ThreadBlock& block : gpu->blocks) {
        wiring_.blocks.push_back({.source = &block, .rank = gpu->id});
        steps += block.steps.size();
      }
      std::ranges::sort(
          wiring_.blocks.begin() + wiring_.first_blocks.back(), wiring_.blocks.end(), {},
          [](const Wiring::Block& block) { return std::pair(id_of(block), block.source); });
    }
    wiring_.first_blocks.push_back(length(wiring_.blocks));
    if (steps > limits::steps)
      return fail(schedule_.line,
                  fmt::format("{} steps are past the limit of {}", steps, limits::steps));

    wiring_.nodes.reserve(steps);
    for (int number = 0; number < length(wiring_.blocks); ++number) {
      Wiring::Block& block = wiring_.blocks[number];
      block.first = length(wiring_.nodes);
      for (const Step& step : block.source->steps)
        wiring_.nodes.push_back({.step = &step, .block = number, .stream = length(wiring_.nodes)});
      block.end = length(wiring_.nodes);
      check_block(number);
      for (int node = block.first; node < block.end; ++node) check_step(node);
    }
  }

  void check_block(int number) {
    const int rank = wiring_.blocks[number].rank;
    const ThreadBlock& block = *wiring_.blocks[number].source;
    const auto subject = [&] { return fmt::format("block {} of rank {}", block.id, rank); };
    if (block.id < 0) fail(block.line, subject() + " has a negative id");
    if (number > wiring_.first_blocks[rank] && id_of(wiring_.blocks[number - 1]) == block.id)
      fail(block.line, subject() + " stands twice", {},
           {{findings_.at(wiring_.blocks[number - 1].source->line), "here is the other"}});
    for (const std::optional<int>& peer : {block.send_peer, block.recv_peer})
      if (peer && (*peer < 0 || *peer >= schedule_.ranks || *peer == rank))
        fail(block.line, fmt::format("{} cannot have rank {} as a peer", subject(), *peer),
             fmt::format("name another of the ranks 0 to {}, or -1 for none", schedule_.ranks - 1));
    if (block.channel < 0 || block.channel >= schedule_.channels)
      fail(block.line, fmt::format("{} is on channel {}, but nchannels is {}", subject(),
                                   block.channel, schedule_.channels));
  }

  void check_step(int node) {
    const Step& step = wiring_.step(node);
    const ThreadBlock& block = *wiring_.block_of(node).source;
    if (step.type == StepType::nop) return;
    if (step.count < 1)
      fail(step.line, fmt::format("cnt is {}, but a step covers at least 1 chunk", step.count));
    if (sends(step.type) && !block.send_peer)
      fail(step.line, wiring_.describe(node) + " sends, but its block has send=\"-1\"");
    if (receives(step.type) && !block.recv_peer)
      fail(step.line, wiring_.describe(node) + " receives, but its block has recv=\"-1\"");
    const bool was_within = chunks_ <= limits::step_chunks;
    chunks_ += std::max(step.count, 0);
    if (was_within && chunks_ > limits::step_chunks)
      fail(step.line, fmt::format("with this step, the counts add up past the limit of {} chunks",
                                  limits::step_chunks));
  }

  void resolve_dependencies() {
    std::vector<int> next_signal(wiring_.nodes.size());
    for (const Wiring::Block& block : wiring_.blocks)
      for (int node = block.end - 1, next = none; node >= block.first; --node) {
        const Step& step = wiring_.step(node);
        if (step.signals && step.type != StepType::nop) next = node;
        next_signal[node] = next;
      }

    for (int node = 0; node < length(wiring_.nodes); ++node) {
      const Step& step = wiring_.step(node);
      if (!step.after) continue;
      const auto [id, position] = *step.after;
      const Wiring::Block* block = find_block(wiring_.block_of(node).rank, id);
      if (block == nullptr) {
        fail(step.line, fmt::format("{} waits for block {}, which its rank does not have",
                                    wiring_.describe(node), id));
        continue;
      }
      if (const int from = std::max(position, 0); from < block->end - block->first)
        wiring_.nodes[node].after = next_signal[block->first + from];
      if (wiring_.nodes[node].after == none)
        fail(step.line,
             fmt::format("{} waits for step {} of block {}, but no step signals there or later",
                         wiring_.describe(node), position, id),
             "set hasdep=\"1\" on the step that it waits for; a nop never signals",
             {{findings_.at(block->source->line),
               "that block has " + counted(block->end - block->first, "step")}});
    }
  }

  const Wiring::Block* find_block(int rank, int id) const {
    const auto end = wiring_.blocks.begin() + wiring_.first_blocks[rank + 1];
    const auto found = std::ranges::lower_bound(wiring_.blocks.begin() + wiring_.first_blocks[rank],
                                                end, id, {}, id_of);
    return found != end && id_of(*found) == id ? &*found : nullptr;
  }

  void connect() {
    std::vector<End> ends;
    for (int number = 0; number < length(wiring_.blocks); ++number) {
      const int rank = wiring_.blocks[number].rank;
      const ThreadBlock& block = *wiring_.blocks[number].source;
      if (block.send_peer) ends.push_back({rank, *block.send_peer, block.channel, false, number});
      if (block.recv_peer) ends.push_back({*block.recv_peer, rank, block.channel, true, number});
    }
    std::ranges::sort(ends);

    for (auto end = ends.begin(); end != ends.end();) {
      const End connection = *end;
      std::array owners{none, none};
      bool contested = false;
      for (; end != ends.end() && end->same_connection(connection); ++end)
        if (const int twin = std::exchange(owners[end->receives ? 1 : 0], end->block);
            twin != none) {
          report_twins(*end, twin);
          contested = true;
        }
      if (!contested) match_messages(connection, owners[0], owners[1]);
    }
  }

  void report_twins(const End& end, int twin) {
    const Wiring::Block& block = wiring_.blocks[end.block];
    fail(block.source->line,
         fmt::format("blocks {} and {} of rank {} both {} rank {} on channel {}",
                     id_of(wiring_.blocks[twin]), id_of(block), block.rank,
                     end.receives ? "receive from" : "send to", end.receives ? end.from : end.to,
                     end.channel),
         "a connection has one block at each end: move one of them to another channel",
         {{findings_.at(wiring_.blocks[twin].source->line), "here is the other"}});
  }

  /// The first step of `block` from `node` on that passes `test`.
  int next_step(int block, int node, bool (*test)(StepType)) const {
    if (block == none) return none;
    for (node = std::max(node, wiring_.blocks[block].first); node < wiring_.blocks[block].end;
         ++node)
      if (test(wiring_.step(node).type)) return node;
    return none;
  }

  void match_messages(const End& connection, int producer, int consumer) {
    if (producer != none && consumer != none) {
      wiring_.blocks[producer].consumer = consumer;
      wiring_.blocks[consumer].producer = producer;
    }
    int sender = none;
    int receiver = none;
    for (int message = 0;; ++message) {
      sender = next_step(producer, sender + 1, sends);
      receiver = next_step(consumer, receiver + 1, receives);
      if (sender == none && receiver == none) return;
      if (sender == none || receiver == none)
        return report_unmatched(connection, std::max(sender, receiver), sender == none, message);
      if (wiring_.step(sender).count != wiring_.step(receiver).count)
        return fail(
            wiring_.step(receiver).line,
            fmt::format("{} receives {}, but the send that it meets has {}",
                        wiring_.describe(receiver), counted(wiring_.step(receiver).count, "chunk"),
                        wiring_.step(sender).count),
            "on each connection, the k-th send meets the k-th receive",
            {{findings_.at(wiring_.step(sender).line), "that is " + wiring_.describe(sender)}});
      wiring_.nodes[sender].receiver = receiver;
      wiring_.nodes[receiver].sender = sender;
    }
  }

  void report_unmatched(const End& connection, int node, bool receives, int matched) {
    fail(wiring_.step(node).line,
         fmt::format("{} is left over: on channel {}, rank {} {} {} {} rank {}",
                     wiring_.describe(node), connection.channel,
                     receives ? connection.from : connection.to, receives ? "sends" : "receives",
                     matched == 0 ? "nothing" : "only " + counted(matched, "message"),
                     receives ? "to" : "from", receives ? connection.to : connection.from),
         "give it a partner, or check the peers and the channel of both blocks");
  }

  void follow_streams() {
    for (int head = 0; head < length(wiring_.nodes); ++head)
      if (wiring_.nodes[head].sender == none)
        for (int node = head; node != none; node = wiring_.nodes[node].receiver)
          wiring_.nodes[node].stream = head;
  }

  static int id_of(const Wiring::Block& block) { return block.source->id; }

  const Schedule& schedule_;
  Findings& findings_;
  Wiring wiring_;
  std::int64_t chunks_ = 0;
};

}  // namespace

std::string Wiring::describe(int node) const {
  const Block& block = block_of(node);
  return fmt::format("rank {}, block {}, step {} ({})", block.rank, block.source->id,
                     position(node), to_string(step(node)));
}

std::optional<Wiring> wire(const Schedule& schedule, Findings& findings) {
  return Wirer(schedule, findings).wire();
}

}  // namespace tutti
