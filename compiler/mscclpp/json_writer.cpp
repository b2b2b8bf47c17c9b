#include <tutti/compiler/mscclpp/json.h>
#include <tutti/dsl/support/index.h>
#include <tutti/dsl/support/json_document.h>

#include <fmt/format.h>

#include <span>

namespace tutti::mscclpp {
namespace {

using JsonItems = std::vector<std::string>;

template <class Items>
std::string json_list(const Items& items) {
  return fmt::format("[{}]", fmt::join(items, ", "));
}

/// Returns a JSON array with each item on a line of its own.
std::string json_lines(const JsonItems& items, int indent) {
  if (items.empty()) return "[]";
  const std::string new_line = "\n" + std::string(indent, ' ');
  return fmt::format("[{}{}]", new_line, fmt::join(items, "," + new_line));
}

std::string_view type_name(BufferKind buffer) {
  return buffer_type_names[static_cast<int>(buffer)];
}

std::string format_ranges(const std::vector<Range>& ranges) {
  JsonItems items;
  for (const Range& range : ranges) {
    const std::string buffer =
        range.kind == Range::Kind::local
            ? fmt::format(R"("type": "{}")", type_name(range.buffer))
            : fmt::format(R"("{}": {})",
                          range.kind == Range::Kind::remote ? "buffer_id" : "switch_channel_id",
                          range.id);
    items.push_back(
        fmt::format(R"({{{}, "index": {}, "size": {}}})", buffer, range.index, range.size));
  }
  return json_list(items);
}

/// Returns the operation's members, without the braces and without the contents of a pipeline.
std::string format_members(const Operation& op) {
  std::string text = fmt::format(R"("name": "{}")", name(op.type));
  if (op.channel_type != ChannelType::none)
    text += fmt::format(R"(, "channel_type": "{}")", name(op.channel_type));
  if (!op.channel_ids.empty()) text += R"(, "channel_ids": )" + json_list(op.channel_ids);
  if (!op.sources.empty()) text += R"(, "src_buff": )" + format_ranges(op.sources);
  if (!op.destinations.empty()) text += R"(, "dst_buff": )" + format_ranges(op.destinations);
  if (op.group.size > 1)
    text +=
        fmt::format(R"(, "tbg_info": {{"tb_id": {}, "tbg_size": {}}})", op.group.id, op.group.size);
  if (op.type == OpType::sem_acquire || op.type == OpType::sem_release)
    text += R"(, "semaphore_ids": )" + json_list(op.semaphore_ids);
  if (op.type == OpType::barrier)
    text += fmt::format(R"(, "barrier_id": {}, "num_threadblocks": {})", op.barrier_id,
                        op.barrier_blocks);
  if (op.type == OpType::pipeline)
    text += fmt::format(R"(, "iter_context": {{"unit_size": {}, "num_chunks": {}}})", op.unit_size,
                        op.pipeline_chunks);
  return text;
}

std::string format_operations(std::span<const Operation> ops) {
  JsonItems items;
  for (int position = 0; position < length(ops); position += 1 + ops[position].pipeline_ops) {
    std::string members = format_members(ops[position]);
    if (ops[position].type == OpType::pipeline) {
      JsonItems inner;
      for (const Operation& op : ops.subspan(position + 1, ops[position].pipeline_ops))
        inner.push_back("{" + format_members(op) + "}");
      members += R"(, "ops": )" + json_lines(inner, 8);
    }
    items.push_back("{" + members + "}");
  }
  return json_lines(items, 6);
}

std::string format_block(const Block& block, int id) {
  JsonItems channels;
  JsonItems buffers;
  for (const ChannelType type : channel_types) {
    if (!block.channel_ids[type].empty())
      channels.push_back(fmt::format(R"({{"channel_type": "{}", "channel_ids": {}}})", name(type),
                                     json_list(block.channel_ids[type])));
    if (!block.remote_buffer_ids[type].empty())
      buffers.push_back(fmt::format(R"({{"access_channel_type": "{}", "remote_buffer_ids": {}}})",
                                    name(type), json_list(block.remote_buffer_ids[type])));
  }
  return fmt::format(R"({{"id": {}, "channels": {},
     "remote_buffer_refs": {},
     "ops": {}}})",
                     id, json_list(channels), json_list(buffers), format_operations(block.ops));
}

std::string format_channels(const Rank& rank) {
  JsonItems items;
  for (const ChannelType type : channel_types)
    if (!rank.peers[type].empty())
      items.push_back(fmt::format(R"({{"channel_type": "{}", "connected_to": {}}})", name(type),
                                  json_list(rank.peers[type])));
  for (const SwitchChannel& channel : rank.switch_channels)
    items.push_back(fmt::format(
        R"({{"channel_type": "switch", "buffer_type": "{}", "rank_groups": [{{"size": {}, "ranks": {}}}]}})",
        type_name(channel.buffer), channel.ranks.size(), json_list(channel.ranks)));
  return json_lines(items, 4);
}

std::string format_rank(const Rank& rank, int id) {
  JsonItems buffers;
  for (const RemoteBuffer& buffer : rank.remote_buffers) {
    JsonItems types;
    for (const ChannelType type : buffer.access_types)
      types.push_back(fmt::format(R"("{}")", name(type)));
    buffers.push_back(fmt::format(R"({{"rank": {}, "type": "{}", "access_channel_types": {}}})",
                                  buffer.rank, type_name(buffer.buffer), json_list(types)));
  }
  JsonItems semaphores;
  for (const int value : rank.semaphores)
    semaphores.push_back(fmt::format(R"({{"init_value": {}}})", value));
  JsonItems blocks;
  for (const Block& block : rank.blocks) blocks.push_back(format_block(block, length(blocks)));
  return fmt::format(R"({{"id": {}, "input_chunks": {}, "output_chunks": {}, "scratch_chunks": {},
   "channels": {},
   "remote_buffers": {},
   "semaphores": {},
   "threadblocks": {}}})",
                     id, rank.chunks[0], rank.chunks[1], rank.chunks[2], format_channels(rank),
                     json_lines(buffers, 4), json_list(semaphores), json_lines(blocks, 4));
}

}  // namespace

std::string to_json(const Plan& plan) {
  JsonItems ranks;
  for (const Rank& rank : plan.ranks) ranks.push_back(format_rank(rank, length(ranks)));
  return fmt::format(R"({{"name": {}, "collective": {},{} "protocol": "{}", "inplace": {},
 "reuse_resources": {}, "use_double_scratch_buffer": {},
 "buffer_alignment": {}, "num_threads_per_block": {},
 "min_message_size": {}, "max_message_size": {},
 "gpus": {}}}
)",
                     to_json_string(plan.name), to_json_string(plan.collective),
                     plan.root ? fmt::format(R"( "root": {},)", *plan.root) : "",
                     tutti::name(plan.protocol), plan.in_place, plan.reuse_resources,
                     plan.double_scratch, plan.alignment, plan.threads, plan.min_message_size,
                     plan.max_message_size, json_lines(ranks, 2));
}

}  // namespace tutti::mscclpp
