#include <tutti/compiler/analysis/step_graph.h>
#include <tutti/compiler/compile.h>
#include <tutti/compiler/lower_to_plan.h>
#include <tutti/compiler/schedule/xml.h>
#include <tutti/dsl/support/text.h>
#include <tutti/dsl/tensor/box_table.h>
#include <tutti/programs/registry.h>
#include <tutti/programs/reshard/reshard.h>
#include <tutti/runtime/bootstrap/call_record.h>
#include <tutti/runtime/comm/describe_wait.h>
#include <tutti/runtime/comm/loaded_schedule.h>
#include <tutti/topologies/catalog.h>

#include <fmt/core.h>

#include <algorithm>

namespace tutti {
namespace {

VerifiedSchedule compile_built_in(std::string_view program, const PlanRequest& request, int ranks) {
  const auto& built_in = std::get<PlanRequest::BuiltIn>(request.source);
  const Topology topology = full(ranks);
  std::vector settings{fmt::format("in_place={}", request.in_place.value_or(false))};
  if (built_in.root) settings.push_back(fmt::format("root={}", *built_in.root));
  return compile(find_program(program).record(topology, settings), topology,
                 {.name = std::string(program), .protocol = built_in.protocol});
}

VerifiedSchedule obtain_schedule(const PlanRequest& request, int ranks) {
  if (const auto* file = std::get_if<PlanRequest::File>(&request.source))
    return VerifiedSchedule::load(file->path);
  if (const auto* schedule = std::get_if<VerifiedSchedule>(&request.source)) return *schedule;
  if (const auto* built_in = std::get_if<PlanRequest::BuiltIn>(&request.source))
    return compile_built_in(built_in->program, request, ranks);

  const auto& reshard = std::get<Reshard>(request.source);
  if (reshard.end_rank() > ranks)
    throw UsageError(fmt::format("a mesh names rank {}, but the communicator has {}",
                                 reshard.end_rank() - 1, pluralize(ranks, "rank")));
  const Topology topology = full(ranks);
  return compile(reshard_program(reshard, topology), topology);
}

PlanSource::Lower make_lowering(const VerifiedSchedule& schedule, bool in_place) {
  return [schedule, dataflow = build_dataflow(schedule, in_place)](const LoweringOptions& options) {
    return std::make_shared<const LoadedPlan>(lower_to_plan(schedule, dataflow, options),
                                              std::bind_front(describe_wait, schedule));
  };
}

void compute_buffer_sizes(Plan::State& plan) {
  const Collective& collective = plan.collective;
  const BoxTable* boxes = collective.boxes();
  for (int rank = 0; rank < collective.ranks(); ++rank) {
    RequiredBuffers sizes{collective.has_input(rank) ? collective.parts(rank).input : 0,
                          collective.has_output(rank) ? collective.parts(rank).output : 0,
                          (collective.output_offset(rank) - collective.input_offset(rank)) /
                              collective.config().chunks};
    if (boxes != nullptr) {
      sizes.input_elements = boxes->reshard.from().local_elements(rank);
      sizes.output_elements = boxes->reshard.to().local_elements(rank);
      sizes.is_idle =
          sizes.output_parts == 0 &&
          std::ranges::all_of(plan.schedule.step_graph().gpus[rank]->blocks,
                              [](const ThreadBlock& block) { return block.steps.empty(); });
      for (const BoxTable::Entry& output : boxes->ranks[rank].outputs)
        plan.max_box_elements = std::max(plan.max_box_elements, output.box.elements());
    }
    plan.buffers.push_back(sizes);
  }
}

}  // namespace

bool PlanRequest::operator==(const PlanRequest& other) const {
  const auto is_same = [&]<class What>(const What& own) {
    const What& others = std::get<What>(other.source);
    if constexpr (std::is_same_v<What, VerifiedSchedule>)
      return &own.schedule() == &others.schedule() ||
             to_xml(own.schedule()) == to_xml(others.schedule());
    else
      return own == others;
  };
  return in_place == other.in_place && source.index() == other.source.index() &&
         std::visit(is_same, source);
}

std::shared_ptr<Plan::State> load_schedule(const PlanRequest& request, int ranks,
                                           const BackendContext& context) {
  const VerifiedSchedule verified = obtain_schedule(request, ranks);
  const Schedule& schedule = verified.schedule();
  if (schedule.ranks != ranks) {
    if (const auto* file = std::get_if<PlanRequest::File>(&request.source);
        file != nullptr && file->skips_other_rank_counts)
      return nullptr;
    throw UsageError(
        Diagnostic{.place = FileLocation(schedule.file),
                   .message = fmt::format("the schedule is for {}, but the communicator has {}",
                                          pluralize(schedule.ranks, "rank"), ranks)});
  }

  const bool in_place = request.in_place.value_or(schedule.in_place);
  auto plan = std::make_shared<Plan::State>(Plan::State{verified, verified.collective(in_place)});
  const Collective& collective = plan->collective;
  const bool has_boxes = collective.boxes() != nullptr;
  compute_buffer_sizes(*plan);
  plan->call_kind = CallRecord::pack({has_boxes ? ApiCall::reshard : ApiCall::collective,
                                      collective.kind(), in_place, collective.config().root});

  PlanSource source;
  source.lower = make_lowering(verified, in_place);
  source.prefers_low_latency = schedule.protocol == Protocol::ll;
  source.has_boxes = has_boxes;
  if (const auto* built_in = std::get_if<PlanRequest::BuiltIn>(&request.source);
      built_in != nullptr && !built_in->program_for_unregistered.empty())
    source.lower_for_unregistered = make_lowering(
        compile_built_in(built_in->program_for_unregistered, request, ranks), in_place);
  plan->plans = context.lower(source);
  plan->executors.resize(ranks);
  return plan;
}

std::uint64_t fingerprint(const Plan::State& plan, const CommunicatorOptions& options) {
  std::uint64_t hash = plan.call_kind;
  const auto add = [&](std::uint64_t value) { hash = mix64(hash) ^ value; };
  add(options.slice_bytes.value_or(0));
  add(options.staging_bytes.value_or(0));
  add(options.zero_copy ? 1 : 0);
  add(options.accumulate_in_f32 ? 1 : 0);
  write_xml(plan.schedule.schedule(),
            [&](std::string_view piece) { add(std::hash<std::string_view>()(piece)); });
  return hash;
}

const Collective& Plan::collective() const { return state_->collective; }

}  // namespace tutti
