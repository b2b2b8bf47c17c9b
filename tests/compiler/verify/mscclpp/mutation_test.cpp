// Compares the verifier of MSCCL++ plans with the reference model, on mutants of correct plans.
#include <tutti/compiler/mscclpp/json.h>
#include <tutti/compiler/verify/mscclpp/verify.h>
#include <tutti/dsl/support/index.h>
#include <tutti/tests/compiler/verify/mscclpp/reference_model.h>
#include <tutti/tests/compiler/verify/mscclpp/seed_plans.h>
#include <tutti/tests/support/mscclpp_sketch.h>
#include <tutti/tests/support/testing.h>

#include <algorithm>
#include <map>

namespace tutti::test::mscclpp_mutation {
namespace {

using mscclpp::ChannelType;
using mscclpp::Operation;
using mscclpp::OpType;
using mscclpp::Range;

/// The operations of one row take the same operands, if their channels are of the same type.
constexpr std::array<std::array<OpType, 2>, 10> similar_types{{
    {OpType::signal, OpType::wait},
    {OpType::signal, OpType::rlxsignal},
    {OpType::wait, OpType::rlxwait},
    {OpType::sem_acquire, OpType::sem_release},
    {OpType::put, OpType::pws},
    {OpType::put, OpType::pwsf},
    {OpType::pws, OpType::pwsf},
    {OpType::copy, OpType::upkt},
    {OpType::copy, OpType::cpkt},
    {OpType::ppkt, OpType::rppkt},
}};

/// Makes one random change to a block of a rank, which may have no effect. Every id stays valid,
/// and every operation keeps the operands that it needs.
class BlockMutator {
 public:
  BlockMutator(mscclpp::Rank& rank, Random random)
      : rank_(rank), random_(random), block_(random_.below(length(rank.blocks))) {}

  void mutate() {
    if (ops().empty()) return;
    const int position = random_.below(length(ops()));
    if (ops()[position].type == OpType::pipeline) return change_pipeline(position);
    switch (random_.below(12)) {
      case 0:
        remove(position);
        break;
      case 1:
        insert(position, Operation(ops()[position]));
        break;
      case 2:
        move(position, random_.between(-2, 2));
        break;
      case 3:
        move(position, random_.between(-8, 8));
        break;
      case 4:
        move_to_other_block(position);
        break;
      case 5:
        insert(position, {});
        break;
      case 6:
        add_pipeline(position);
        break;
      case 7:
        change_type(ops()[position]);
        break;
      case 8:
        split(position);
        break;
      default:
        change_operands(ops()[position]);
    }
  }

 private:
  mscclpp::Block& block() { return rank_.blocks[block_]; }
  std::vector<Operation>& ops() { return block().ops; }

  template <class Items>
  auto& pick(Items& items) {
    return items[random_.below(length(items))];
  }

  /// Returns the pipeline that contains the operation at `position`, or nullptr.
  Operation* pipeline_around(int position) {
    for (int start = 0; start < position; ++start)
      if (position <= start + ops()[start].pipeline_ops) return &ops()[start];
    return nullptr;
  }

  void insert(int position, const Operation& op) {
    if (Operation* pipeline = pipeline_around(position)) ++pipeline->pipeline_ops;
    ops().insert(ops().begin() + position, op);
  }

  Operation remove(int position) {
    Operation op = ops()[position];
    if (Operation* pipeline = pipeline_around(position)) --pipeline->pipeline_ops;
    ops().erase(ops().begin() + position);
    return op;
  }

  void move(int position, int distance) {
    const Operation op = remove(position);
    insert(std::clamp(position + distance, 0, length(ops())), op);
  }

  /// The other block may be a new one. It gets the channels and buffers that the operation uses.
  void move_to_other_block(int position) {
    Operation op = remove(position);
    const mscclpp::Block old = block();
    block_ = random_.below(length(rank_.blocks) + 1);
    if (block_ == length(rank_.blocks)) rank_.blocks.emplace_back();
    const auto adopt = [&](int& id, auto lists) {
      std::vector<int>& list = (block().*lists)[op.channel_type];
      list.push_back((old.*lists)[op.channel_type][id]);
      id = length(list) - 1;
    };
    for (int& id : op.channel_ids) adopt(id, &mscclpp::Block::channel_ids);
    for (auto* ranges : {&op.sources, &op.destinations})
      for (Range& range : *ranges) {
        if (range.kind == Range::Kind::remote) adopt(range.id, &mscclpp::Block::remote_buffer_ids);
        if (range.kind == Range::Kind::nvswitch) adopt(range.id, &mscclpp::Block::channel_ids);
      }
    insert(random_.between(0, length(ops())), op);
  }

  void add_pipeline(int position) {
    if (pipeline_around(position) != nullptr) return;
    Operation pipeline{
        .type = OpType::pipeline, .unit_size = 16 * random_.between(1, 4), .pipeline_chunks = 1};
    const int end = std::min(position + random_.between(1, 6), length(ops()));
    for (int next = position; next < end && ops()[next].type != OpType::pipeline; ++next)
      ++pipeline.pipeline_ops;
    insert(position, pipeline);
  }

  void change_pipeline(int position) {
    switch (random_.below(4)) {
      case 0:
        remove(position);
        break;
      case 1:
        ++ops()[position].pipeline_chunks;
        break;
      default:
        ops()[position].unit_size = 16 * random_.between(1, 4);
    }
  }

  /// Replaces an operation by two that take half of its ranges each.
  void split(int position) {
    Operation copy = ops()[position];
    if (!moves_data(copy.type)) return;
    ops()[position].group = {2 * copy.group.id, 2 * copy.group.size};
    copy.group = {2 * copy.group.id + 1, 2 * copy.group.size};
    insert(position + 1, copy);
  }

  void change_type(Operation& op) {
    std::vector<OpType> choices;
    for (const auto& [a, b] : similar_types)
      if (op.type == a || op.type == b) choices.push_back(op.type == a ? b : a);
    if (op.type == OpType::barrier) op = {};
    if (!choices.empty()) op.type = pick(choices);
    if (op.type == OpType::ppkt) op.sources.resize(op.destinations.size(), Range(op.sources[0]));
    if (op.type == OpType::rppkt) op.sources.resize(1);
  }

  void change_operands(Operation& op) {
    if (moves_data(op.type)) {
      change_transfer(op);
    } else if (op.type == OpType::barrier) {
      (random_.one_in(2) ? op.barrier_id : op.barrier_blocks) = random_.between(1, 3);
    } else if (!op.semaphore_ids.empty()) {
      if (random_.one_in(2))
        pick(rank_.semaphores) = random_.below(3);
      else
        change_entries(op.semaphore_ids, length(rank_.semaphores));
    } else if (op.type == OpType::flush) {
      op.destinations.clear();
    } else if (!op.channel_ids.empty()) {
      change_entries(op.channel_ids, length(block().channel_ids[op.channel_type]));
    }
  }

  void change_entries(std::vector<int>& ids, int choices) {
    const int id = random_.below(choices);
    switch (random_.below(3)) {
      case 0:
        std::ranges::reverse(ids);
        break;
      case 1:
        ids.insert(ids.begin(), id);
        break;
      default:
        pick(ids) = id;
    }
  }

  void change_transfer(Operation& op) {
    Range& range = pick(random_.one_in(2) ? op.sources : op.destinations);
    switch (random_.below(7)) {
      case 0:
        op.group.size = random_.between(1, 4);
        op.group.id = random_.below(op.group.size);
        break;
      case 1:
        for (auto* ranges : {&op.sources, &op.destinations})
          for (Range& each : *ranges) each.size = each.size == 1 ? 2 : 1;
        break;
      case 2:
      case 3:
        range.index += range.index > 0 && !random_.one_in(4) ? -1 : 1;
        break;
      case 4:
        change_terms(op);
        break;
      default:
        change_buffer(op, range);
    }
  }

  /// Repeats or removes the last source of a sum.
  void change_terms(Operation& op) {
    if (!name(op.type).starts_with("re") && !name(op.type).starts_with("rre")) return;
    if (length(op.sources) == 1) return;
    if (random_.one_in(2))
      op.sources.pop_back();
    else
      op.sources.push_back(op.sources.back());
  }

  void change_buffer(const Operation& op, Range& range) {
    const auto buffer = static_cast<BufferKind>(random_.below(3));
    if (range.kind == Range::Kind::local) {
      range.buffer = buffer;
    } else if (range.kind == Range::Kind::nvswitch) {
      range.id = random_.below(length(block().channel_ids[ChannelType::nvswitch]));
    } else {
      std::vector<int>& ids = block().remote_buffer_ids[op.channel_type];
      const int peer = rank_.remote_buffers[ids[range.id]].rank;
      range.id = length(ids);
      ids.push_back(length(rank_.remote_buffers));
      rank_.remote_buffers.push_back({peer, buffer, {op.channel_type}});
    }
    if (range.index >= rank_.declared(buffer)) range.index = 0;
  }

  mscclpp::Rank& rank_;
  Random random_;
  int block_;
};

void change_settings(mscclpp::Plan& plan, Random& random) {
  const BufferKind counted =
      plan.collective == "allgather" ? BufferKind::output : BufferKind::input;
  const int message_unit = 32 * plan.ranks[0].declared(counted);
  switch (random.below(7)) {
    case 0:
      plan.double_scratch = !plan.double_scratch;
      break;
    case 1:
      plan.in_place = !plan.in_place;
      break;
    case 2:
      plan.protocol = Protocol::ll;
      break;
    case 3:
      plan.alignment = 32;
      break;
    case 4:
      plan.max_message_size = plan.min_message_size + message_unit * random.between(1, 3);
      break;
    case 5:
      plan.min_message_size = std::min<std::int64_t>(2 * message_unit, plan.max_message_size);
      break;
    default:
      ++plan.ranks[random.below(length(plan.ranks))].chunks.back();
  }
}

/// Applies one or two mutations: to the settings, to one rank, or alike to every rank.
void mutate(mscclpp::Plan& plan, Random& random) {
  for (int count = random.between(1, 2); count > 0; --count) {
    const Random choices(random.bits());
    if (random.one_in(8))
      change_settings(plan, random);
    else if (random.one_in(2))
      BlockMutator(plan.ranks[random.below(length(plan.ranks))], choices).mutate();
    else
      for (mscclpp::Rank& rank : plan.ranks) BlockMutator(rank, choices).mutate();
  }
}

/// Checks that the verifier agrees with the model, and returns "ok" or its first kind of error.
std::string checked_verdict(const mscclpp::Plan& plan) {
  const Verdict verdict = mscclpp::verify(plan);
  const std::set<FindingKind> expected = model_errors(plan);
  if (verdict.ok() ? !expected.empty() : !expected.contains(verdict.errors[0].kind)) {
    std::string kinds;
    for (const FindingKind kind : expected) kinds += " " + std::string(name(kind));
    FAIL_CHECK("model:" << (expected.empty() ? " ok" : kinds) << "\nverifier: "
                        << (verdict.ok() ? "ok"
                                         : std::string(name(verdict.errors[0].kind)) + " " +
                                               to_string(verdict.errors[0].diagnostic))
                        << "\n"
                        << to_json(plan));
  }
  return std::string(verdict.ok() ? "ok" : name(verdict.errors[0].kind));
}

TEST_CASE("the MSCCL++ seed plans are correct, and use every operation") {
  std::set<OpType> types;
  for (const std::string_view text : seed_sketches) {
    CAPTURE(text);
    const mscclpp::Plan plan = sketch_plan(text);
    CHECK(checked_verdict(plan) == "ok");
    for (const mscclpp::Rank& rank : plan.ranks)
      for (const mscclpp::Block& block : rank.blocks)
        for (const Operation& op : block.ops) types.insert(op.type);
  }
  CHECK(types.size() == mscclpp::op_type_names.size());
}

TEST_CASE("an MSCCL++ plan deadlocks if the wrong block can win a semaphore") {
  CHECK(checked_verdict(sketch_plan(R"(allreduce ranks=1
      rank 0
      tb; sem_release 0
      tb; sem_acquire 0; sem_release 0
      tb; sem_acquire 0)")) == "deadlock");
}

TEST_CASE("the MSCCL++ verifier agrees with the reference model on mutants") {
  constexpr int usual = 256;
  const int mutants = trials(usual);
  std::map<std::string, int> counts;
  for (int trial = 0; trial < mutants; ++trial) {
    CAPTURE(trial);
    Random random(trial);
    const mscclpp::Plan seed = sketch_plan(seed_sketches[trial % seed_sketches.size()]);
    mscclpp::Plan plan = seed;
    while (to_json(plan) == to_json(seed)) mutate(plan, random);
    ++counts[checked_verdict(plan)];
  }
  for (const auto& [verdict, count] : counts) MESSAGE(verdict << ": " << count);
  if (mutants < usual) return;
  CHECK(counts["malformed"] < mutants / 4);
  for (const std::string verdict : {"ok", "deadlock", "race", "uninitialized", "wrong-result"}) {
    CAPTURE(verdict);
    CHECK(counts[verdict] > 0);
  }
}

}  // namespace
}  // namespace tutti::test::mscclpp_mutation
