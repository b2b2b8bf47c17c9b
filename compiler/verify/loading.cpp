#include <tutti/compiler/verify/loading.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

namespace tutti {
namespace {

class Loader {
 public:
  Loader(const Schedule& schedule, const StepGraph& step_graph, const Collective& collective,
         const TargetRules& rules)
      : schedule_(schedule), step_graph_(step_graph), collective_(collective), rules_(rules) {}

  std::vector<Diagnostic> check(bool first_only) && {
    if (const auto& quirk = schedule_.quirk)
      refuse(quirk->line, "its parser cannot take {}", quirk->what);
    check_collective();
    check_header();
    for (int rank = 0; rank < schedule_.ranks && (!first_only || faults_.empty()); ++rank)
      check_rank(rank);

    std::vector<Diagnostic> diagnostics;
    for (Fault& fault : faults_) {
      if (fault.others > 0 && !first_only)
        fault.diagnostic.notes.push_back(
            {FileLocation(schedule_.file),
             "and " + pluralize(fault.others, "more place") + " like it"});
      diagnostics.push_back(std::move(fault.diagnostic));
    }
    return diagnostics;
  }

 private:
  struct Fault {
    const char* rule;  // its format string
    Diagnostic diagnostic;
    int others = 0;
  };

  template <class... Args>
  void refuse(int line, fmt::format_string<Args...> format, Args&&... args) {
    const char* rule = fmt::string_view(format).data();
    if (const auto known = std::ranges::find(faults_, rule, &Fault::rule); known != faults_.end())
      ++known->others;
    else
      faults_.push_back({rule,
                         {.place = FileLocation(schedule_.file, line),
                          .message = fmt::format(format, std::forward<Args>(args)...)}});
  }

  void check_collective() {
    const int line = schedule_.line;
    const CollectiveKind kind = schedule_.kind;
    const std::string_view written = schedule_.coll();
    if (schedule_.boxes() != nullptr && kind == CollectiveKind::custom)
      refuse(line, "it knows no boxes, and would take a reshard's chunks for equal ranges");
    else if (rules_.spelling(kind).empty())
      refuse(line, "it has no {} collective", name(kind));
    else if (written != rules_.spelling(kind))
      refuse(line, R"(it needs coll="{}", not "{}")", rules_.spelling(kind), written);
    if (rules_.counts_one_part_of(collective_.kind()) &&
        schedule_.chunks_per_loop != collective_.config().chunks)
      refuse(line,
             "it would take nchunksperloop for one rank's part of the {}, which is {} and not {}",
             name(kind), collective_.config().chunks, schedule_.chunks_per_loop);
  }

  void check_header() {
    const int line = schedule_.line;
    if (schedule_.channels > rules_.channels)
      refuse(line, "it has at most {} channels, not {}", rules_.channels, schedule_.channels);
    if (!rules_.has_first_header) {
      if (!schedule_.out_of_place || !schedule_.min_bytes || !schedule_.max_bytes)
        refuse(line, "it needs outofplace, minBytes and maxBytes in <algo>");
      return;
    }
    constexpr int warp = 32;
    if (!schedule_.name) refuse(line, "it needs a name in <algo>");
    if (schedule_.threads.value_or(0) % warp != 0)
      refuse(line, "it needs nthreads to be a multiple of {}", warp);
    if (const std::int64_t most = schedule_.max_bytes.value_or(first_header_max_bytes);
        schedule_.min_bytes > most)
      refuse(line, "it needs minBytes to be at most maxBytes, which it takes to be {}", most);
  }

  void check_declared_sizes(const Gpu& gpu) {
    for (const auto& [buffer, attribute, scaled] :
         {std::tuple{BufferKind::input, "i_chunks", CollectiveKind::allgather},
          std::tuple{BufferKind::output, "o_chunks", CollectiveKind::reducescatter}}) {
      const int wanted =
          schedule_.chunks_per_loop / (schedule_.kind == scaled ? schedule_.ranks : 1);
      if (gpu.declared(buffer) != 0 && gpu.declared(buffer) != wanted)
        refuse(gpu.line, "it needs {} to be 0 or {}, not {}", attribute, wanted,
               gpu.declared(buffer));
    }
  }

  void check_rank(int rank) {
    const Gpu& gpu = *step_graph_.gpus[rank];
    if (rules_.has_first_header) check_declared_sizes(gpu);
    const int blocks = length(gpu.blocks);
    if (blocks > rules_.blocks)
      refuse(gpu.line, "it takes at most {} blocks a rank, and rank {} has {}", rules_.blocks, rank,
             blocks);

    int elements = 1 + schedule_.ranks + blocks;
    std::map<std::pair<int, bool>, int> peers;  // by channel and direction
    for (int id = 0; id < blocks; ++id) {
      const ThreadBlock& block = *step_graph_.blocks[step_graph_.first_blocks[rank] + id].source;
      elements += length(block.steps);
      if (block.id != id)
        refuse(block.line, "it takes no gap in the ids of blocks, and rank {} has no block {}",
               rank, id);
      for (const bool sending : {true, false})
        if ((sending ? block.send_peer : block.recv_peer) &&
            ++peers[{block.channel, sending}] == rules_.channel_blocks + 1)
          refuse(block.line,
                 "it takes at most {} {} blocks a channel, and rank {} has more on channel {}",
                 rules_.channel_blocks, sending ? "sending" : "receiving", rank, block.channel);
      check_block(gpu, block);
    }
    if (elements > rules_.elements)
      refuse(gpu.line,
             "it reads at most {} elements, counting every <gpu> and one rank's blocks and steps, "
             "and rank {} needs {}",
             rules_.elements, rank, elements);
  }

  void check_block(const Gpu& gpu, const ThreadBlock& block) {
    if (const int steps = std::max(length(block.steps), block.numbered_steps); steps > rules_.steps)
      refuse(block.line, "it takes at most {} steps a block, and block {} of rank {} has {}",
             rules_.steps, block.id, gpu.id, steps);
    int chain = 0;
    for (int position = 0; position < length(block.steps); ++position) {
      const Step& step = block.steps[position];
      if (step.after && step.after->block > rules_.awaited_block)
        refuse(step.line, "it would misread depid {}, which is above {}", step.after->block,
               rules_.awaited_block);
      if (step.type != StepType::nop)
        check_step(gpu, step);
      else if (!step.after || position + 1 == length(block.steps) ||
               !block.steps[position + 1].after)
        refuse(step.line, "it needs a dependency on each nop, and on the step after it");
      chain = position > 0 && joins_chain(block.steps[position - 1], step) ? chain + 1 : 1;
      if (chain > 1) check_chained(block.steps[position - 1], step, chain);
    }
  }

  void check_step(const Gpu& gpu, const Step& step) {
    if (!rules_.has_fused_steps && receives(step.type) && step.type != StepType::r)
      refuse(step.line, "it has no {} step, only s, r, cpy, re and nop", name(step.type));
    if (step.count > rules_.count)
      refuse(step.line, "it takes a cnt of at most {}, not {}", rules_.count, step.count);
    for (const auto& [used, at] :
         {std::pair{reads_src(step.type), step.src}, {writes_dst(step.type), step.dst}}) {
      if (used && at.offset > rules_.offset)
        refuse(step.line, "it would misread offset {}, which is above {}", at.offset,
               rules_.offset);
      if (used && at.offset >= gpu.declared(at.buffer) && step.type != StepType::rrc)
        refuse(step.line,
               "it holds offsets against the declared size, and rank {} uses {}[{}] with "
               "{}_chunks=\"{}\"",
               gpu.id, name(at.buffer), at.offset, name(at.buffer)[0], gpu.declared(at.buffer));
    }
  }

  static bool joins_chain(const Step& previous, const Step& step) {
    return previous.type == StepType::re && step.type == StepType::re && !previous.signals &&
           !step.after && previous.dst == step.dst && previous.src.buffer == step.src.buffer;
  }

  void check_chained(const Step& previous, const Step& step, int chain) {
    constexpr std::string_view mend = R"(hasdep="1" on the step before would part them)";
    if (step.count != previous.count)
      refuse(step.line, "it would fuse two re steps and give both cnt {}; {}", step.count, mend);
    if (step.src == step.dst)
      refuse(step.line, "it would fuse two re steps, of which the second reads the first's sum; {}",
             mend);
    if (chain == rules_.chained_reductions + 1)
      refuse(step.line, "it would fuse more than {} re steps; {}", rules_.chained_reductions, mend);
  }

  const Schedule& schedule_;
  const StepGraph& step_graph_;
  const Collective& collective_;
  const TargetRules& rules_;
  std::vector<Fault> faults_;
};

}  // namespace

std::vector<Diagnostic> check_loading(const Schedule& schedule, const StepGraph& step_graph,
                                      const Collective& collective, const TargetRules& rules,
                                      bool first_only) {
  return Loader(schedule, step_graph, collective, rules).check(first_only);
}

}  // namespace tutti
