// Measures the time and the memory in which one rank plans the transfer of a large model, from 512
// trainer ranks to 32 inference replicas of 8 ranks. It runs all of Communicator::plan_transfer
// except the messages: serializing, merging, matching, planning, verifying and extracting streams.
//
//   plan_model_transfer llama | experts | stacked-experts
#include <tutti/runtime/transfer/request.h>
#include <tutti/runtime/transfer/streams.h>
#include <tutti/topologies/catalog.h>

#include <fmt/core.h>
#include <sys/resource.h>

#include <chrono>
#include <map>
#include <numeric>

namespace {

using namespace tutti;

constexpr int trainers = 512;
constexpr int replicas = 32;
constexpr int engine_ranks = 8;
constexpr int all_ranks = trainers + replicas * engine_ranks;

std::vector<int> ranks_from(int first, int count) {
  std::vector<int> ranks(count);
  std::iota(ranks.begin(), ranks.end(), first);
  return ranks;
}

/// The trainer shards every f32 weight by rows. The engine has tensor-parallel bf16 weights.
class Model {
 public:
  TensorExpr add_source(const std::string& name, const Sizes& shape) {
    sources.push_back({name, layout_of(shape, "S(0)")});
    return TensorExpr(name);
  }

  void add_target(const std::string& name, const Sizes& shape, const std::string& placement,
                  const TensorExpr& value) {
    targets.push_back({name, layout_of(shape, "R," + placement), DataType::bf16, value});
  }

  void add(const std::string& name, const Sizes& shape, const std::string& placement) {
    add_target(name, shape, placement, add_source(name, shape));
  }

  std::vector<TensorDesc> sources;
  std::vector<TensorDesc> targets;

 private:
  const Layout& layout_of(const Sizes& shape, const std::string& placements) {
    const std::pair key(shape, placements);
    if (const auto known = layouts_.find(key); known != layouts_.end()) return known->second;
    const Mesh mesh = placements.starts_with('R') ? Mesh({replicas, engine_ranks},
                                                         ranks_from(trainers, all_ranks - trainers))
                                                  : Mesh({trainers});
    return layouts_.emplace(key, Layout(shape, mesh, parse_placements(placements))).first->second;
  }

  std::map<std::pair<Sizes, std::string>, Layout> layouts_;
};

void add_mlp(Model& model, const std::string& prefix, std::int64_t hidden, std::int64_t inner) {
  model.add(prefix + "gate_proj.weight", {inner, hidden}, "S(0)");
  model.add(prefix + "up_proj.weight", {inner, hidden}, "S(0)");
  model.add(prefix + "down_proj.weight", {hidden, inner}, "S(1)");
}

void add_stacked_experts(Model& model, const std::string& prefix, int experts, std::int64_t hidden,
                         std::int64_t inner) {
  std::vector<TensorExpr> gate_up;
  std::vector<TensorExpr> down;
  for (int expert = 0; expert < experts; ++expert) {
    const std::string name = fmt::format("{}{}.", prefix, expert);
    gate_up.push_back(TensorExpr::cat({model.add_source(name + "gate_proj.weight", {inner, hidden}),
                                       model.add_source(name + "up_proj.weight", {inner, hidden})},
                                      0, engine_ranks));
    down.push_back(model.add_source(name + "down_proj.weight", {hidden, inner}));
  }
  model.add_target(prefix + "w13", {experts, 2 * inner, hidden}, "S(1)",
                   TensorExpr::stack(gate_up));
  model.add_target(prefix + "w2", {experts, hidden, inner}, "S(2)", TensorExpr::stack(down));
}

/// Llama 3 70B, or a model with 125 experts in each of its layers in place of the MLP.
Model make_model(std::string_view kind) {
  constexpr std::int64_t hidden = 8192;
  constexpr int experts = 125;
  Model model;
  model.add("model.embed_tokens.weight", {128256, hidden}, "S(0)");
  model.add("lm_head.weight", {128256, hidden}, "S(0)");
  model.add("model.norm.weight", {hidden}, "R");
  for (int layer = 0; layer < 80; ++layer) {
    const std::string prefix = fmt::format("model.layers.{}.", layer);
    model.add(prefix + "input_layernorm.weight", {hidden}, "R");
    model.add(prefix + "post_attention_layernorm.weight", {hidden}, "R");
    model.add(prefix + "self_attn.q_proj.weight", {hidden, hidden}, "S(0)");
    model.add(prefix + "self_attn.k_proj.weight", {1024, hidden}, "S(0)");
    model.add(prefix + "self_attn.v_proj.weight", {1024, hidden}, "S(0)");
    model.add(prefix + "self_attn.o_proj.weight", {hidden, hidden}, "S(1)");
    if (kind == "llama")
      add_mlp(model, prefix + "mlp.", hidden, 28672);
    else if (kind == "stacked-experts")
      add_stacked_experts(model, prefix + "mlp.experts.", experts, hidden, 2048);
    for (int expert = 0; kind == "experts" && expert < experts; ++expert)
      add_mlp(model, fmt::format("{}mlp.experts.{}.", prefix, expert), hidden, 2048);
  }
  return model;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view kind = argc == 2 ? argv[1] : "";
  if (kind != "llama" && kind != "experts" && kind != "stacked-experts") {
    fmt::print(stderr, "usage: plan_model_transfer llama | experts | stacked-experts\n");
    return 2;
  }
  const TransferOptions options{find_topology("ndv5", {.nodes = all_ranks / 8})};
  const auto start = std::chrono::steady_clock::now();
  const Model model = make_model(kind);
  const std::array requests{
      SharedBytes{ranks_from(0, trainers), serialize_request(model.sources, {}, {})},
      SharedBytes{ranks_from(trainers, all_ranks - trainers),
                  serialize_request({}, model.targets, {})}};
  const TransferRequest merged = merge_requests(requests, all_ranks);
  const TransferSchedule schedule(merged.sources, merged.targets, options);
  const TransferPhases phases = extract_streams(schedule.tables(), trainers);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;

  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  fmt::print("{} tensors planned in {:.2f} s and {} MiB\n", model.sources.size(), time.count(),
             usage.ru_maxrss >> 10);
  fmt::print("an engine rank receives {:.1f} GB from {} ranks\n",
             static_cast<double>(schedule.traffic()[trainers].received_bytes) / 1e9,
             phases[0].receives.size());
}
