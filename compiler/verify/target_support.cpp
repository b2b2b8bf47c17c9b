#include <tutti/compiler/verify/target_support.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

namespace tutti {
namespace {

class TargetSupportChecker {
 public:
  TargetSupportChecker(const Schedule& schedule, const StepGraph& step_graph,
                       const Collective& collective, const TargetRules& rules)
      : schedule_(schedule), step_graph_(step_graph), collective_(collective), rules_(rules) {}

  std::vector<Diagnostic> check(bool first_only) && {
    if (const auto& syntax_issue = schedule_.syntax_issue)
      reject(syntax_issue->line, "its XML parser does not accept {}", syntax_issue->what);
    check_collective();
    check_header();
    for (int rank = 0; rank < schedule_.ranks && (!first_only || violations_.empty()); ++rank)
      check_rank(rank);

    std::vector<Diagnostic> diagnostics;
    for (Violation& violation : violations_) {
      if (violation.others > 0 && !first_only)
        violation.diagnostic.notes.push_back(
            {FileLocation(schedule_.file),
             "and " + pluralize(violation.others, "more place") + " like this one"});
      diagnostics.push_back(std::move(violation.diagnostic));
    }
    return diagnostics;
  }

 private:
  struct Violation {
    const char* rule;  // The format string, whose address identifies the rule.
    Diagnostic diagnostic;
    int others = 0;  // The number of further violations of the rule.
  };

  template <class... Args>
  void reject(int line, fmt::format_string<Args...> format, Args&&... args) {
    const char* rule = fmt::string_view(format).data();
    if (const auto known = std::ranges::find(violations_, rule, &Violation::rule);
        known != violations_.end())
      ++known->others;
    else
      violations_.push_back({rule,
                             {.place = FileLocation(schedule_.file, line),
                              .message = fmt::format(format, std::forward<Args>(args)...)}});
  }

  void check_collective() {
    const int line = schedule_.line;
    const CollectiveKind kind = schedule_.kind;
    const std::string_view written = schedule_.coll();
    if (schedule_.boxes() != nullptr && kind == CollectiveKind::custom)
      reject(line, "it does not support reshards, and would treat the boxes as equal ranges");
    else if (rules_.spelling(kind).empty())
      reject(line, "it has no {} collective", name(kind));
    else if (written != rules_.spelling(kind))
      reject(line, R"(it needs coll="{}", not "{}")", rules_.spelling(kind), written);
    if (rules_.counts_per_rank_in(collective_.kind()) &&
        schedule_.chunks_per_loop != collective_.config().chunks)
      reject(line,
             "it would read nchunksperloop as one rank's part of the {}, which is {} and not {}",
             name(kind), collective_.config().chunks, schedule_.chunks_per_loop);
  }

  void check_header() {
    const int line = schedule_.line;
    if (schedule_.ranks > rules_.max_ranks)
      reject(line, "its XML parser holds at most {} <gpu> elements, not {}", rules_.max_ranks,
             schedule_.ranks);
    if (schedule_.channels > rules_.max_channels)
      reject(line, "it has at most {} channels, not {}", rules_.max_channels, schedule_.channels);
    if (!rules_.has_legacy_header) {
      if (!schedule_.out_of_place || !schedule_.min_bytes || !schedule_.max_bytes)
        reject(line, "it needs outofplace, minBytes and maxBytes in <algo>");
      return;
    }
    constexpr int warp = 32;
    if (!schedule_.name) reject(line, "it needs a name in <algo>");
    if (schedule_.threads.value_or(0) % warp != 0)
      reject(line, "it needs nthreads to be a multiple of {}", warp);
    if (const std::int64_t max_bytes = schedule_.max_bytes.value_or(legacy_default_max_bytes);
        schedule_.min_bytes > max_bytes)
      reject(line, "it needs minBytes to be at most maxBytes, which it reads as {}", max_bytes);
  }

  void check_declared_sizes(const Gpu& gpu) {
    for (const auto& [buffer, attribute, scaled] :
         {std::tuple{BufferKind::input, "i_chunks", CollectiveKind::allgather},
          std::tuple{BufferKind::output, "o_chunks", CollectiveKind::reducescatter}}) {
      const int expected =
          schedule_.chunks_per_loop / (schedule_.kind == scaled ? schedule_.ranks : 1);
      if (gpu.declared(buffer) != 0 && gpu.declared(buffer) != expected)
        reject(gpu.line, "it needs {} to be 0 or {}, not {}", attribute, expected,
               gpu.declared(buffer));
    }
  }

  void check_rank(int rank) {
    const Gpu& gpu = *step_graph_.gpus[rank];
    if (rules_.has_legacy_header) check_declared_sizes(gpu);
    const int blocks = length(gpu.blocks);
    if (blocks > rules_.max_blocks)
      reject(gpu.line, "it allows at most {} blocks per rank, and rank {} has {}",
             rules_.max_blocks, rank, blocks);

    int elements = 1 + schedule_.ranks + blocks;
    std::map<std::pair<int, bool>, int> peers;  // Block counts by channel and direction.
    for (int id = 0; id < blocks; ++id) {
      const ThreadBlock& block = *step_graph_.blocks[step_graph_.first_blocks[rank] + id].source;
      elements += length(block.steps);
      if (block.id != id)
        reject(block.line, "it allows no gap in the block ids, and rank {} has no block {}", rank,
               id);
      for (const bool sending : {true, false})
        if ((sending ? block.send_peer : block.recv_peer) &&
            ++peers[{block.channel, sending}] == rules_.max_blocks_per_channel + 1)
          reject(block.line,
                 "it allows at most {} {} blocks per channel, and rank {} has more on channel {}",
                 rules_.max_blocks_per_channel, sending ? "sending" : "receiving", rank,
                 block.channel);
      check_block(gpu, block);
    }
    if (elements > rules_.max_elements)
      reject(gpu.line,
             "it reads at most {} XML elements, counting every <gpu> and one rank's blocks and "
             "steps, and rank {} needs {}",
             rules_.max_elements, rank, elements);
  }

  void check_block(const Gpu& gpu, const ThreadBlock& block) {
    if (const int steps = std::max(length(block.steps), block.numbered_steps);
        steps > rules_.max_steps)
      reject(block.line, "it allows at most {} steps per block, and block {} of rank {} has {}",
             rules_.max_steps, block.id, gpu.id, steps);
    int fused_steps = 0;
    for (int position = 0; position < length(block.steps); ++position) {
      const Step& step = block.steps[position];
      if (step.after && step.after->block > rules_.max_depid)
        reject(step.line, "it would misread depid {}, which is above {}", step.after->block,
               rules_.max_depid);
      if (step.type != StepType::nop)
        check_step(gpu, step);
      else if (!step.after || position + 1 == length(block.steps) ||
               !block.steps[position + 1].after)
        reject(step.line, "it needs a dependency on each nop, and on the step after it");
      fused_steps =
          position > 0 && is_fused_by_loader(block.steps[position - 1], step) ? fused_steps + 1 : 1;
      if (fused_steps > 1) check_fused_reduction(block.steps[position - 1], step, fused_steps);
    }
  }

  void check_step(const Gpu& gpu, const Step& step) {
    if (!rules_.has_fused_steps && receives(step.type) && step.type != StepType::r)
      reject(step.line, "it has no {} step, only s, r, cpy, re and nop", name(step.type));
    if (step.count > rules_.max_count)
      reject(step.line, "it allows a cnt of at most {}, not {}", rules_.max_count, step.count);
    for (const auto& [used, at] :
         {std::pair{reads_src(step.type), step.src}, {writes_dst(step.type), step.dst}}) {
      if (used && at.offset > rules_.max_offset)
        reject(step.line, "it would misread offset {}, which is above {}", at.offset,
               rules_.max_offset);
      if (used && at.offset >= gpu.declared(at.buffer) && step.type != StepType::rrc)
        reject(step.line,
               "it checks offsets against the declared size, and rank {} uses {}[{}] with "
               "{}_chunks=\"{}\"",
               gpu.id, name(at.buffer), at.offset, name(at.buffer)[0], gpu.declared(at.buffer));
    }
  }

  /// Returns true if the runtime's loader fuses these consecutive `re` steps into one reduction.
  static bool is_fused_by_loader(const Step& previous, const Step& step) {
    return previous.type == StepType::re && step.type == StepType::re && !previous.signals &&
           !step.after && previous.dst == step.dst && previous.src.buffer == step.src.buffer;
  }

  void check_fused_reduction(const Step& previous, const Step& step, int fused_steps) {
    constexpr std::string_view fix = R"(set hasdep="1" on the previous step to keep them apart)";
    if (step.count != previous.count)
      reject(step.line, "it would fuse two re steps and give both cnt {}; {}", step.count, fix);
    if (step.src == step.dst)
      reject(step.line, "it would fuse two re steps, of which the second reads the first's sum; {}",
             fix);
    if (fused_steps == rules_.max_chained_reductions + 1)
      reject(step.line, "it would fuse more than {} re steps; {}", rules_.max_chained_reductions,
             fix);
  }

  const Schedule& schedule_;
  const StepGraph& step_graph_;
  const Collective& collective_;
  const TargetRules& rules_;
  std::vector<Violation> violations_;
};

}  // namespace

std::vector<Diagnostic> check_target_support(const Schedule& schedule, const StepGraph& step_graph,
                                             const Collective& collective, const TargetRules& rules,
                                             bool first_only) {
  return TargetSupportChecker(schedule, step_graph, collective, rules).check(first_only);
}

}  // namespace tutti
