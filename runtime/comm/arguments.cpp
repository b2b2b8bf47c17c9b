#include <tutti/runtime/comm/arguments.h>
#include <tutti/runtime/common/opaque_type.h>

#include <fmt/format.h>

#include <numeric>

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
  const bool is_known_type = is_movable(type);
  const bool is_known_op = static_cast<std::size_t>(op) < op_names.size();
  const std::string message = fmt::format(
      "rank {}: cannot reduce {} with {}", rank,
      is_known_type ? std::string(movable_type_name(type))
                    : fmt::format("DataType({})", static_cast<int>(type)),
      is_known_op ? std::string(name(op)) : fmt::format("Op({})", static_cast<int>(op)));
  if (!is_known_type)
    throw UsageError(message,
                     fmt::format("the data types are {}", fmt::join(data_type_names, ", ")));
  if (!can_reduce(type, Op::sum)) throw UsageError(message, "tutti can only move this type");
  std::vector<std::string_view> valid;
  for (std::size_t other = 0; other < op_names.size(); ++other)
    if (can_reduce(type, static_cast<Op>(other))) valid.push_back(op_names[other]);
  throw UsageError(message, fmt::format("the reductions of {} are {}", movable_type_name(type),
                                        fmt::join(valid, ", ")));
}

inline void check_address(int rank, std::string_view role, const Input& buffer) {
  if (buffer.data == nullptr) reject_argument(rank, "the {} is a null pointer", role);
  if ((to_uintptr(buffer.data) & (alignment_of(buffer.type) - 1)) != 0)
    reject_argument(rank, "the {} is not aligned for {}", role, movable_type_name(buffer.type));
}

inline void check_buffer(int rank, std::string_view role, const Input& buffer, std::int64_t count,
                         const CallArgs& call) {
  if (buffer.count != count)
    reject_argument(rank, "the {} needs {} elements, not {}", role, count, buffer.count);
  if (buffer.count == 0) return;
  if (buffer.type != call.type)
    reject_argument(rank, "the input is {}, but the output is {}",
                    movable_type_name(role == "input" ? buffer.type : call.type),
                    movable_type_name(role == "input" ? call.type : buffer.type));
  check_address(rank, role, buffer);
}

/// Checks a buffer whose size no plan prescribes.
inline void check_any_buffer(int rank, std::string_view role, const Input& buffer) {
  check_type(rank, buffer.type);
  if (buffer.count < 0 || buffer.count > max_buffer_elements)
    reject_argument(rank, "the {} cannot have {} elements", role, buffer.count);
  if (buffer.count > 0) check_address(rank, role, buffer);
}

inline void check_in_place_mode(const Plan::State& plan, int rank, const Input& input,
                                const Output& output, const CallArgs& call) {
  const std::uintptr_t in = to_uintptr(input.data);
  const std::uintptr_t out = to_uintptr(output.data);
  const int size = size_of(call.type);
  if (!plan.summary.config.in_place) {
    if (buffers_overlap(input, output))
      reject_argument(rank, "the plan is out of place, but the input and the output overlap");
    return;
  }
  const std::int64_t output_offset = plan.at(rank).buffers.output_offset * call.part_count;
  if (in + output_offset * size == out) return;
  if (output_offset == 0)
    reject_argument(rank, "the plan is in place, so the output must start where the input does");
  reject_argument(rank, "the plan is in place, so the {} must start {} elements into the {}",
                  output_offset > 0 ? "output" : "input", std::abs(output_offset),
                  output_offset > 0 ? "input" : "output");
}

/// In a reshard, the layouts determine the element counts, and the reduction if there is one.
CallArgs check_reshard_arguments(const Plan::State& plan, int rank, const Input& input,
                                 const Output& output, const RunOptions& options) {
  const Op op = plan.summary.reshard_op.value_or(Op::sum);
  if (plan.summary.reshard_op && options.op.value_or(op) != op)
    reject_argument(rank, "the reshard's operation is {}, not {}", name(op),
                    name(options.op.value_or(op)));
  CallArgs call{.buffers = to_buffers(input, output),
                .part_count = plan.summary.max_box_elements,
                .type = input.count == 0 && output.count > 0 ? output.type : input.type,
                .op = op,
                .is_idle = plan.at(rank).buffers.is_idle};
  if (plan.summary.reshard_op && !call.is_idle)
    check_reduction(rank, call.type, op);
  else
    check_type(rank, call.type);
  const std::int64_t inputs = plan.at(rank).buffers.input_elements;
  const std::int64_t outputs = plan.at(rank).buffers.output_elements;
  if (const std::int64_t largest = std::max({inputs, outputs, call.part_count});
      largest > max_buffer_elements)
    reject_argument(rank, "a local tensor cannot have {} elements", largest);
  const auto check = [&](std::string_view role, const Input& buffer, std::int64_t count,
                         const std::string& shape) {
    if (buffer.count != count && !shape.empty())
      reject_argument(rank, "the {} has shape {}, so it needs {} elements, not {}", role, shape,
                      count, buffer.count);
    check_buffer(rank, role, buffer, count, call);
  };
  check("input", input, inputs, plan.at(rank).buffers.input_shape);
  check("output", {output.data, output.count, output.type}, outputs,
        plan.at(rank).buffers.output_shape);
  if (inputs > 0 && outputs > 0) check_in_place_mode(plan, rank, input, output, call);
  call.input_bytes = inputs * size_of(call.type);
  call.output_bytes = outputs * size_of(call.type);
  return call;
}

}  // namespace

void check_reduction(int rank, DataType type, Op op) {
  if (!can_reduce(type, op)) reject_reduction(rank, type, op);
}

void check_type(int rank, DataType type) {
  if (!is_movable(type)) reject_reduction(rank, type, Op::sum);
}

void check_message(int rank, int ranks, bool is_send, const Input& buffer, int peer) {
  if (peer < 0 || peer >= ranks)
    reject_argument(rank, "the {} {} is not one of the ranks 0 to {}",
                    is_send ? "destination" : "source", peer, ranks - 1);
  check_any_buffer(rank, is_send ? "send buffer" : "receive buffer", buffer);
}

void check_segments(int rank, int ranks, std::string_view role, const Input& buffer, Counts counts,
                    Counts offsets) {
  check_any_buffer(rank, role, buffer);
  if (length(counts) != ranks)
    reject_argument(rank, "the {} needs one count for each of {} ranks, not {}", role, ranks,
                    counts.size());
  if (!offsets.empty() && length(offsets) != ranks)
    reject_argument(rank, "the {} needs one offset for each of {} ranks, not {}", role, ranks,
                    offsets.size());
  for (std::int64_t peer = 0, next = 0; peer < ranks; next += counts[peer++]) {
    const std::int64_t offset = offsets.empty() ? next : offsets[peer];
    if (counts[peer] < 0 || offset < 0 || counts[peer] > buffer.count - offset)
      reject_argument(
          rank, "the {} has {} elements, but its segment for rank {} has {} elements at offset {}",
          role, buffer.count, peer, counts[peer], offset);
  }
}

std::int64_t check_uneven_parts(int rank, int ranks, ApiCall call, const Input& whole,
                                Counts counts, const Input& part) {
  const bool gathers = call == ApiCall::allgatherv;
  check_segments(rank, ranks, gathers ? "output" : "input", whole, counts, {});
  check_buffer(rank, gathers ? "input" : "output", part, counts[rank], {.type = whole.type});
  return std::reduce(counts.begin(), counts.begin() + rank);
}

void check_disjoint(int rank, ApiCall call, const Input& input, const Output& output) {
  if (buffers_overlap(input, output))
    reject_argument(rank, "the input and the output of {} overlap{}", name(call),
                    call == ApiCall::alltoallv ? "" : ", but not at this rank's own segment");
}

CallArgs check_arguments(const Plan::State& plan, int rank, const Input& input,
                         const Output& output, const RunOptions& options) {
  if (plan.summary.is_reshard) return check_reshard_arguments(plan, rank, input, output, options);
  const int inputs = plan.at(rank).buffers.input_parts;
  const int outputs = plan.at(rank).buffers.output_parts;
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
                    plan.collective_name, uses_output ? "output" : "input", parts, reference.count);

  CallArgs call{.buffers = to_buffers(input, output),
                .part_count = options.part_count.value_or(part_count),
                .type = reference.type,
                .op = options.op.value_or(Op::sum)};
  if (!can_reduce(call.type, call.op)) {
    // A call that reduces nothing ignores its reduction, unless that is not a value of Op at all.
    if (static_cast<std::size_t>(call.op) >= op_names.size() || plan.summary.uses_reduction)
      reject_reduction(rank, call.type, call.op);
    check_type(rank, call.type);
    call.op = Op::sum;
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
