#include <tutti/dsl/tensor/box_table.h>
#include <tutti/runtime/comm/arguments.h>
#include <tutti/runtime/pass.h>

#include <fmt/core.h>

namespace tutti {
namespace {

constexpr std::int64_t most_elements = std::int64_t{1} << 56;

template <class... Args>
[[noreturn]] [[gnu::cold]] void refuse(int rank, fmt::format_string<Args...> format,
                                       Args&&... args) {
  throw UsageError(
      fmt::format("rank {}: {}", rank, fmt::format(format, std::forward<Args>(args)...)));
}

std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

inline void check_buffer(int rank, std::string_view what, const Input& buffer, std::int64_t count,
                         const Call& call) {
  if (buffer.count != count)
    refuse(rank, "the {} needs {} elements, not {}", what, count, buffer.count);
  if (buffer.count == 0) return;
  if (buffer.type != call.type)
    refuse(rank, "the input is {}, but the output is {}", name(call.type), name(buffer.type));
  if (buffer.data == nullptr) refuse(rank, "the {} is a null pointer", what);
  if ((address_of(buffer.data) & (size_of(call.type) - 1)) != 0)
    refuse(rank, "the {} is not aligned for {}", what, name(call.type));
}

inline void check_placement(const Script& script, int rank, const Input& input,
                            const Output& output, const Call& call) {
  const std::uintptr_t in = address_of(input.data);
  const std::uintptr_t out = address_of(output.data);
  const int size = size_of(call.type);
  if (!script.dimensions.in_place) {
    if (in < out + output.count * size && out < in + input.count * size)
      refuse(rank, "the plan is out of place, but the input and the output overlap");
    return;
  }
  const RankEntry& entry = script.ranks[rank];
  const std::int64_t apart =
      quotient(entry.output_start - entry.input_start, script.dimensions.chunks) * call.part_count;
  if (in + apart * size == out) return;
  if (apart == 0)
    refuse(rank, "the plan is in place, so the output must start where the input does");
  refuse(rank, "the plan is in place, so the {} must start {} elements into the {}",
         apart > 0 ? "output" : "input", std::abs(apart), apart > 0 ? "input" : "output");
}

/// The layouts give the counts, and the operation if there is one.
Call check_reshard_arguments(const Script& script, const Reshard& reshard, int rank,
                             const Input& input, const Output& output, const RunOptions& options) {
  const Op op = reshard.op().value_or(Op::sum);
  if (reshard.op() && options.op.value_or(op) != op)
    refuse(rank, "the reshard's operation is {}, not {}", name(op), name(options.op.value_or(op)));
  const Call call{.input = static_cast<std::byte*>(const_cast<void*>(input.data)),
                  .output = static_cast<std::byte*>(output.data),
                  .part_count = script.largest_chunk * script.dimensions.chunks,
                  .type = input.count == 0 && output.count > 0 ? output.type : input.type,
                  .op = op};
  const auto [inputs, outputs] = script.passed_elements(rank, call.part_count);
  if (const std::int64_t most = std::max({inputs, outputs, call.part_count}); most > most_elements)
    refuse(rank, "a local tensor cannot have {} elements", most);
  const auto check = [&](std::string_view what, const Input& buffer, std::int64_t count,
                         const Layout& end) {
    if (buffer.count != count && end.mesh().contains(rank))
      refuse(rank, "the {} has shape {}, so it needs {} elements, not {}", what,
             format_sizes(end.local_shape(rank)), count, buffer.count);
    check_buffer(rank, what, buffer, count, call);
  };
  check("input", input, inputs, reshard.from());
  check("output", {output.data, output.count, output.type}, outputs, reshard.to());
  if (inputs > 0 && outputs > 0) check_placement(script, rank, input, output, call);
  return call;
}

}  // namespace

Call check_arguments(const Script& script, int rank, const Input& input, const Output& output,
                     const RunOptions& options) {
  if (const BoxTable* table = script.collective.boxes())
    return check_reshard_arguments(script, table->reshard, rank, input, output, options);
  const int inputs = script.ranks[rank].input_parts;
  const int outputs = script.ranks[rank].output_parts;
  const Input results{output.data, output.count, output.type};

  // The first buffer that this rank has gives the count and the type.
  const bool by_output = inputs == 0 && outputs > 0;
  const Input& leader = by_output ? results : input;
  const int parts = by_output ? outputs : inputs;
  if (parts == 0 && !options.part_count)
    refuse(rank, "it has neither input nor output, so it needs RunOptions::part_count");
  const std::int64_t part_count = quotient(leader.count, std::max(parts, 1));
  if (parts > 0 && part_count * parts != leader.count)
    refuse(rank, "{} needs the {}'s count to be a multiple of {}, not {}", script.collective.name(),
           by_output ? "output" : "input", parts, leader.count);

  const Call call{.input = static_cast<std::byte*>(const_cast<void*>(input.data)),
                  .output = static_cast<std::byte*>(output.data),
                  .part_count = options.part_count.value_or(part_count),
                  .type = leader.type,
                  .op = options.op.value_or(Op::sum)};
  if (call.part_count < 0 || call.part_count > most_elements ||
      (call.part_count > INT32_MAX &&
       call.part_count > most_elements / std::max({inputs, outputs, 1})))
    refuse(rank, "a part cannot have {} elements", call.part_count);
  if (inputs > 0) check_buffer(rank, "input", input, call.part_count * inputs, call);
  if (outputs > 0) check_buffer(rank, "output", results, call.part_count * outputs, call);
  if (inputs > 0 && outputs > 0 && call.part_count > 0)
    check_placement(script, rank, input, output, call);
  return call;
}

}  // namespace tutti
