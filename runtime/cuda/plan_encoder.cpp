#include <tutti/runtime/cuda/plan_encoder.h>

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <numeric>

namespace tutti::cuda {
namespace {

constexpr unsigned operand_index_mask = (1U << DeviceOperand::index_bits) - 1;

/// Fills pages in order. A level that does not fit continues on the next page.
class PlanPageWriter {
 public:
  explicit PlanPageWriter(const PlanPage& blank) : blank_(blank), pages_{blank} {}

  void begin_level(int index) {
    if (page().level_count == PlanPage::max_levels) begin_page();
    const auto op = static_cast<std::uint8_t>(page().op_count);
    page().levels[page().level_count++] = {index, 1, op, op, syncs_, syncs_, syncs_};
  }

  /// Within a level, add the waits first, then the operations, and then the signals. Waits and
  /// signals share the `syncs` array.
  void add_wait(PeerSync wait) {
    add_signal(wait);
    level().first_signal = syncs_;
  }

  void add_op(const DeviceOp& op) {
    if (page().op_count == PlanPage::max_ops) continue_level();
    page().ops[page().op_count++] = op;
    ++level().end_op;
    level().max_chunks = std::max(level().max_chunks, op.extent.chunks);
  }

  void add_signal(PeerSync signal) {
    if (syncs_ == PlanPage::max_syncs) continue_level();
    page().syncs[syncs_++] = signal;
    level().end_signal = syncs_;
  }

  std::vector<PlanPage> finish() && {
    page().is_last = true;
    return std::move(pages_);
  }

 private:
  PlanPage& page() { return pages_.back(); }
  DeviceLevel& level() { return page().levels[page().level_count - 1]; }

  void begin_page() {
    pages_.push_back(blank_);
    syncs_ = 0;
  }

  void continue_level() {
    const int index = level().index;
    begin_page();
    begin_level(index);
  }

  const PlanPage& blank_;
  std::vector<PlanPage> pages_;
  std::uint8_t syncs_ = 0;  // The `syncs` entries used in the last page.
};

/// `pool_of` is set if `op` comes from a Round. The index of a slot operand is then already the
/// slot's offset.
DeviceOp encode_op(const LoadedPlan& plan, const PlanOp& op, const PoolIndex& pool_of = {}) {
  DeviceOp result{plan.extent(op), 0, op.divisor, length(op.sources), length(op.targets), 0, {}};
  const auto encode = [&](const Operand& operand) {
    int index = operand.index;
    if (operand.space == MemorySpace::slot) {
      if (!pool_of) index = plan.slot(operand).offset;
    } else if (plan.summary().has_boxes) {
      if (const BoxDesc& box = plan.boxes()[index]; !box.is_contiguous())
        result.run_elements = std::gcd(result.run_elements, box.row_elements);
    }
    const DeviceSpace space = std::array{DeviceSpace::input, DeviceSpace::output,
                                         DeviceSpace::slot}[static_cast<int>(operand.space)];
    return DeviceOperand{
        static_cast<unsigned>(space) & 3,
        static_cast<unsigned>(pool_of ? pool_of(operand.rank) : operand.rank) & (max_ranks - 1),
        static_cast<unsigned>(index) & operand_index_mask};
  };
  result.operands.fill(encode(op.targets[0]));
  std::ranges::transform(op.sources, result.operands.begin(), encode);
  std::ranges::transform(op.targets, result.operands.begin() + max_sources, encode);
  for (int operand = 0; operand < max_operands; ++operand)
    if (result.operands[operand].is(DeviceSpace::slot)) result.slot_mask |= 1U << operand;
  return result;
}

std::vector<PlanPage> encode_rank(const LoadedPlan& plan, int rank) {
  const RankPlan& own = plan.rank(rank);
  PlanPage blank{};
  blank.rank = rank;
  for (const PlanWait& wait : own.exit_waits)
    blank.roles[wait.peer].exit_levels = static_cast<unsigned>(wait.level + 1) & 0x3fffffff;
  for (const int peer : own.credit_waits) blank.roles[peer].waits_for_credit = 1;
  for (const int peer : own.credit_signals) blank.roles[peer].sends_credit = 1;

  PlanPageWriter writer(blank);
  for (const PlanLevel& level : own.levels) {
    writer.begin_level(level.index);
    for (const PlanWait& wait : level.waits) writer.add_wait({wait.peer, wait.level});
    for (const PlanOp& op : level.ops) writer.add_op(encode_op(plan, op));
    for (const int peer : level.signals) writer.add_signal({peer, level.index});
  }
  return std::move(writer).finish();
}

/// Concatenates the pages, each truncated to the size of the fullest. A null entry becomes a zeroed
/// page.
EncodedPages pack_pages(const std::vector<const PlanPage*>& pages) {
  int ops = 0;
  for (const PlanPage* page : pages)
    if (page != nullptr) ops = std::max(ops, page->op_count);
  const std::size_t page_bytes = offsetof(PlanPage, ops) + ops * sizeof(DeviceOp);
  EncodedPages result{
      std::vector<std::byte>(pages.size() * page_bytes), static_cast<int>(page_bytes), {}};
  for (std::size_t i = 0; i < pages.size(); ++i)
    if (pages[i] != nullptr) std::memcpy(&result.bytes[i * page_bytes], pages[i], page_bytes);
  return result;
}

}  // namespace

void require_encodable(const LoadedPlan& plan) {
  const PlanSummary& summary = plan.summary();
  const std::int64_t largest = std::max(
      {std::int64_t{summary.max_parts}, std::ssize(plan.boxes()), summary.max_round_chunks});
  if (largest > operand_index_mask)
    throw UsageError(fmt::format(
        "the schedule has {} parts, boxes or slots, but the GPU kernels support at most {}",
        largest, operand_index_mask));
}

EncodedPages encode_plan(const LoadedPlan& plan, std::span<const int> ranks) {
  std::vector<std::vector<PlanPage>> by_rank(ranks.size());
  std::vector<const PlanPage*> pages;
  for (std::size_t local = 0; local < ranks.size(); ++local) {
    by_rank[local] = encode_rank(plan, ranks[local]);
    pages.resize(std::max(pages.size(), by_rank[local].size() * ranks.size()));
    for (std::size_t page = 0; page < by_rank[local].size(); ++page)
      pages[page * ranks.size() + local] = &by_rank[local][page];
  }
  return pack_pages(pages);
}

EncodedPages encode_rounds(const LoadedPlan& plan, std::span<const Round> rounds,
                           const PoolIndex& pool_of) {
  const PlanPage blank{};
  std::vector<std::vector<PlanPage>> by_round(rounds.size());
  std::vector<const PlanPage*> pages;
  std::vector<int> first_pages;
  std::span<const MessageDesc> received;
  for (std::size_t index = 0; index < rounds.size(); ++index) {
    const Round& round = rounds[index];
    PlanPageWriter writer(blank);
    writer.begin_level(0);
    for (const MessageDesc& message : received) writer.add_wait({message.peer, message.offset});
    for (const PlanOp& op : round.ops) writer.add_op(encode_op(plan, op, pool_of));
    for (const MessageDesc& message : round.sends)
      writer.add_signal({message.peer, message.offset});
    received = round.receives;
    by_round[index] = std::move(writer).finish();
    first_pages.push_back(length(pages));
    for (const PlanPage& page : by_round[index]) pages.push_back(&page);
  }
  EncodedPages result = pack_pages(pages);
  result.first_pages = std::move(first_pages);
  return result;
}

}  // namespace tutti::cuda
