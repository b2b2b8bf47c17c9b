#include <tutti/dsl/tensor/box_table.h>
#include <tutti/runtime/comm/arguments.h>

#include <fmt/format.h>

namespace tutti {
namespace {

constexpr std::int64_t max_buffer_elements = std::int64_t{1} << 56;

template <class... Args>
[[noreturn]] [[gnu::cold]] void reject_argument(int rank, fmt::format_string<Args...> format,
                                                Args&&... args) {
  throw UsageError(
      fmt::format("rank {}: {}", rank, fmt::format(format, std::forward<Args>(args)...)));
}

std::uintptr_t to_uintptr(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

Buffers to_buffers(const Input& input, const Output& output) {
  return {static_cast<std::byte*>(const_cast<void*>(input.data)),
          static_cast<std::byte*>(output.data)};
}

[[noreturn]] [[gnu::cold]] void reject_reduction(int rank, DataType type, Op op) {
  const bool is_known_type = can_reduce(type, Op::sum);
  const bool is_known_op = static_cast<std::size_t>(op) < op_names.size();
  const std::string message = fmt::format(
      "rank {}: cannot reduce {} with {}", rank,
      is_known_type ? std::string(name(type)) : fmt::format("DataType({})", static_cast<int>(type)),
      is_known_op ? std::string(name(op)) : fmt::format("Op({})", static_cast<int>(op)));
  if (!is_known_type)
    throw UsageError(message,
                     fmt::format("the data types are {}", fmt::join(data_type_names, ", ")));
  std::vector<std::string_view> valid;
  for (std::size_t other = 0; other < op_names.size(); ++other)
    if (can_reduce(type, static_cast<Op>(other))) valid.push_back(op_names[other]);
  throw UsageError(message,
                   fmt::format("the reductions of {} are {}", name(type), fmt::join(valid, ", ")));
}

/// Returns whether some output depends on the reduction: it has several sources, or it has none and
/// is filled with the identity.
bool uses_reduction(const Collective& collective) {
  using enum CollectiveKind;
  if (const CollectiveKind kind = collective.kind(); kind != custom)
    return kind == allreduce || kind == reduce || kind == reducescatter;
  for (int rank = 0; rank < collective.ranks(); ++rank)
    for (int part = 0; part < collective.parts(rank).output; ++part)
      if (const std::optional<Sources> sources = collective.part_sources(rank, part))
        if (sources->size() != 1 || sources->front().ranks != 1) return true;
  return false;
}

inline void check_buffer(int rank, std::string_view role, const Input& buffer, std::int64_t count,
                         const CallArgs& call) {
  if (buffer.count != count)
    reject_argument(rank, "the {} needs {} elements, not {}", role, count, buffer.count);
  if (buffer.count == 0) return;
  if (buffer.type != call.type)
    reject_argument(rank, "the input is {}, but the output is {}", name(call.type),
                    name(buffer.type));
  if (buffer.data == nullptr) reject_argument(rank, "the {} is a null pointer", role);
  if ((to_uintptr(buffer.data) & (alignment_of(call.type) - 1)) != 0)
    reject_argument(rank, "the {} is not aligned for {}", role, name(call.type));
}

inline void check_in_place_mode(const Plan::State& plan, int rank, const Input& input,
                                const Output& output, const CallArgs& call) {
  const std::uintptr_t in = to_uintptr(input.data);
  const std::uintptr_t out = to_uintptr(output.data);
  const int size = size_of(call.type);
  if (!plan.collective.in_place()) {
    if (in < out + output.count * size && out < in + input.count * size)
      reject_argument(rank, "the plan is out of place, but the input and the output overlap");
    return;
  }
  const std::int64_t output_offset = plan.buffers[rank].output_offset * call.part_count;
  if (in + output_offset * size == out) return;
  if (output_offset == 0)
    reject_argument(rank, "the plan is in place, so the output must start where the input does");
  reject_argument(rank, "the plan is in place, so the {} must start {} elements into the {}",
                  output_offset > 0 ? "output" : "input", std::abs(output_offset),
                  output_offset > 0 ? "input" : "output");
}

/// In a reshard, the layouts determine the element counts, and the reduction if there is one.
CallArgs check_reshard_arguments(const Plan::State& plan, const Reshard& reshard, int rank,
                                 const Input& input, const Output& output,
                                 const RunOptions& options) {
  const Op op = reshard.op().value_or(Op::sum);
  if (reshard.op() && options.op.value_or(op) != op)
    reject_argument(rank, "the reshard's operation is {}, not {}", name(op),
                    name(options.op.value_or(op)));
  CallArgs call{.buffers = to_buffers(input, output),
                .part_count = plan.max_box_elements,
                .type = input.count == 0 && output.count > 0 ? output.type : input.type,
                .op = op,
                .is_idle = plan.buffers[rank].is_idle};
  check_reduction(rank, call.type, call.is_idle ? Op::sum : op);
  const std::int64_t inputs = plan.buffers[rank].input_elements;
  const std::int64_t outputs = plan.buffers[rank].output_elements;
  if (const std::int64_t largest = std::max({inputs, outputs, call.part_count});
      largest > max_buffer_elements)
    reject_argument(rank, "a local tensor cannot have {} elements", largest);
  const auto check = [&](std::string_view role, const Input& buffer, std::int64_t count,
                         const Layout& layout) {
    if (buffer.count != count && layout.mesh().contains(rank))
      reject_argument(rank, "the {} has shape {}, so it needs {} elements, not {}", role,
                      format_sizes(layout.local_shape(rank)), count, buffer.count);
    check_buffer(rank, role, buffer, count, call);
  };
  check("input", input, inputs, reshard.from());
  check("output", {output.data, output.count, output.type}, outputs, reshard.to());
  if (inputs > 0 && outputs > 0) check_in_place_mode(plan, rank, input, output, call);
  call.input_bytes = inputs * size_of(call.type);
  call.output_bytes = outputs * size_of(call.type);
  return call;
}

}  // namespace

void check_reduction(int rank, DataType type, Op op) {
  if (!can_reduce(type, op)) reject_reduction(rank, type, op);
}

CallArgs check_arguments(const Plan::State& plan, int rank, const Input& input,
                         const Output& output, const RunOptions& options) {
  if (const BoxTable* table = plan.collective.boxes())
    return check_reshard_arguments(plan, table->reshard, rank, input, output, options);
  const int inputs = plan.buffers[rank].input_parts;
  const int outputs = plan.buffers[rank].output_parts;
  const Input output_view{output.data, output.count, output.type};

  // The count and the type come from the input, or from the output if this rank has no input.
  const bool uses_output = inputs == 0 && outputs > 0;
  const Input& reference = uses_output ? output_view : input;
  const int parts = uses_output ? outputs : inputs;
  if (parts == 0 && !options.part_count)
    reject_argument(rank,
                    "this rank has neither input nor output, so it needs RunOptions::part_count");
  const std::int64_t part_count = fast_div(reference.count, std::max(parts, 1));
  if (parts > 0 && part_count * parts != reference.count)
    reject_argument(rank, "{} needs the {}'s count to be a multiple of {}, not {}",
                    plan.collective.name(), uses_output ? "output" : "input", parts,
                    reference.count);

  CallArgs call{.buffers = to_buffers(input, output),
                .part_count = options.part_count.value_or(part_count),
                .type = reference.type,
                .op = options.op.value_or(Op::sum)};
  if (!can_reduce(call.type, call.op)) {
    // A call that reduces nothing ignores its reduction, unless that is not a value of Op at all.
    if (static_cast<std::size_t>(call.op) < op_names.size() && !uses_reduction(plan.collective))
      call.op = Op::sum;
    check_reduction(rank, call.type, call.op);
  }
  if (call.part_count < 0 || call.part_count > max_buffer_elements ||
      (call.part_count > INT32_MAX &&
       call.part_count > max_buffer_elements / std::max({inputs, outputs, 1})))
    reject_argument(rank, "a part cannot have {} elements", call.part_count);
  if (inputs > 0) check_buffer(rank, "input", input, call.part_count * inputs, call);
  if (outputs > 0) check_buffer(rank, "output", output_view, call.part_count * outputs, call);
  if (inputs > 0 && outputs > 0 && call.part_count > 0)
    check_in_place_mode(plan, rank, input, output, call);
  call.input_bytes = inputs * call.part_count * size_of(call.type);
  call.output_bytes = outputs * call.part_count * size_of(call.type);
  return call;
}

}  // namespace tutti
