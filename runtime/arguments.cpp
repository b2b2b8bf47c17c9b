#include <tutti/runtime/arguments.h>

#include <fmt/core.h>

namespace tutti {
namespace {

template <class... Args>
[[noreturn]] [[gnu::cold]] void refuse(int rank, fmt::format_string<Args...> format,
                                       Args&&... args) {
  throw UsageError(
      fmt::format("rank {}: {}", rank, fmt::format(format, std::forward<Args>(args)...)));
}

std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

void check_buffer(int rank, std::string_view what, Input buffer, int parts, const Call& call) {
  if (parts == 0) return;
  if (buffer.count != call.part_count * parts)
    refuse(rank, "the {} needs {} elements, not {}", what, call.part_count * parts, buffer.count);
  if (buffer.count == 0) return;
  if (buffer.type != call.type)
    refuse(rank, "the input is {}, but the output is {}", name(call.type), name(buffer.type));
  if (buffer.data == nullptr) refuse(rank, "the {} is a null pointer", what);
  if ((address_of(buffer.data) & (size_of(call.type) - 1)) != 0)
    refuse(rank, "the {} is not aligned for {}", what, name(call.type));
}

void check_placement(const Script& script, int rank, Input input, Output output, const Call& call) {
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
      (entry.output_start - entry.input_start) / script.dimensions.chunks * call.part_count;
  if (in + apart * size == out) return;
  if (apart == 0)
    refuse(rank, "the plan is in place, so the output must start where the input does");
  refuse(rank, "the plan is in place, so the {} must start {} elements into the {}",
         apart > 0 ? "output" : "input", std::abs(apart), apart > 0 ? "input" : "output");
}

}  // namespace

Call check_arguments(const Script& script, int rank, Input input, Output output,
                     const RunOptions& options) {
  constexpr std::int64_t most_elements = (std::int64_t{1} << count_bits) - 1;
  const int inputs = script.ranks[rank].input_chunks / script.dimensions.chunks;
  const int outputs = script.ranks[rank].output_chunks / script.dimensions.chunks;
  const Input results{output.data, output.count, output.type};

  // The first buffer that this rank has gives the count and the type.
  const bool by_output = inputs == 0 && outputs > 0;
  const Input& leader = by_output ? results : input;
  const int parts = by_output ? outputs : inputs;
  if (parts == 0 && !options.part_count)
    refuse(rank, "it has neither input nor output, so it needs RunOptions::part_count");
  if (parts > 0 && leader.count % parts != 0)
    refuse(rank, "{} needs the {}'s count to be a multiple of {}, not {}", script.collective.name(),
           by_output ? "output" : "input", parts, leader.count);

  const Call call{.input = static_cast<std::byte*>(const_cast<void*>(input.data)),
                  .output = static_cast<std::byte*>(output.data),
                  .part_count = options.part_count ? *options.part_count : leader.count / parts,
                  .type = leader.type,
                  .op = options.op};
  if (call.part_count < 0 || call.part_count > most_elements / std::max({inputs, outputs, 1}))
    refuse(rank, "a part cannot have {} elements", call.part_count);
  check_buffer(rank, "input", input, inputs, call);
  check_buffer(rank, "output", results, outputs, call);
  if (inputs > 0 && outputs > 0 && call.part_count > 0)
    check_placement(script, rank, input, output, call);
  return call;
}

}  // namespace tutti
