#include <tutti/compiler/mscclpp/json.h>
#include <tutti/dsl/error.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/files.h>
#include <tutti/dsl/support/index.h>
#include <tutti/dsl/support/json_document.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

#include <algorithm>
#include <span>

namespace tutti::mscclpp {
namespace {

using JsonNode = JsonDocument::Node;

/// MSCCL++ compares names with their case.
template <class Enum>
Enum read_name(const JsonNode& node, std::span<const std::string_view> names,
               std::string_view what) {
  const auto found = std::ranges::find(names, node.text());
  if (found != names.end()) return static_cast<Enum>(found - names.begin());
  const std::string quoted = node.text().substr(0, 64);
  node.fail(fmt::format("is '{}', which is not {} that MSCCL++ loads", quoted, what),
            suggest(names, quoted));
}

BufferKind read_buffer_type(const JsonNode& node) {
  return read_name<BufferKind>(node, buffer_type_names, "a buffer type");
}

/// Reads one of the first `choices` channel types.
ChannelType read_channel_type(const JsonNode& node, int choices) {
  return read_name<ChannelType>(node, std::span(channel_type_names).first(choices),
                                "a channel type");
}

int read_index(const JsonNode& node) { return node.integer(0, limits::chunks); }
int read_count(const JsonNode& node) { return node.integer(1, limits::chunks); }

void append_indices(const JsonNode& list, std::vector<int>& indices) {
  for (const JsonNode& entry : list.elements()) indices.push_back(read_index(entry));
}

std::vector<JsonNode> elements_if_present(const JsonNode& object, std::string_view key) {
  const std::optional<JsonNode> list = object.find(key);
  return list ? list->elements() : std::vector<JsonNode>();
}

void require_id(const JsonNode& object, int position) {
  if (const JsonNode id = object.at("id"); read_index(id) != position)
    id.fail(fmt::format("is {}, but must equal its position, {}", read_index(id), position));
}

Range read_range(const JsonNode& node) {
  Range range{.index = read_index(node.at("index")), .size = read_count(node.at("size"))};
  int kinds = 0;
  if (const auto type = node.find("type")) {
    range.buffer = read_buffer_type(*type);
    ++kinds;
  }
  for (const auto& [key, kind] : {std::pair{"buffer_id", Range::Kind::remote},
                                  std::pair{"switch_channel_id", Range::Kind::nvswitch}})
    if (const auto id = node.find(key)) {
      range.kind = kind;
      range.id = read_index(*id);
      ++kinds;
    }
  if (kinds != 1) node.fail(R"(needs exactly one of "type", "buffer_id" and "switch_channel_id")");
  return range;
}

Operation read_operation(const JsonNode& node) {
  Operation op{.type = read_name<OpType>(node.at("name"), op_type_names, "an operation"),
               .line = node.line()};
  if (const auto type = node.find("channel_type")) op.channel_type = read_channel_type(*type, 4);
  if (const auto ids = node.find("channel_ids")) append_indices(*ids, op.channel_ids);
  for (const JsonNode& range : elements_if_present(node, "src_buff"))
    op.sources.push_back(read_range(range));
  for (const JsonNode& range : elements_if_present(node, "dst_buff"))
    op.destinations.push_back(read_range(range));
  if (const auto group = node.find("tbg_info")) {
    op.group.size = group->at("tbg_size").integer(1, limits::hints);
    op.group.id = group->at("tb_id").integer(0, op.group.size - 1);
  }
  if (op.type == OpType::sem_acquire || op.type == OpType::sem_release)
    append_indices(node.at("semaphore_ids"), op.semaphore_ids);
  if (op.type == OpType::barrier) {
    op.barrier_id = read_index(node.at("barrier_id"));
    op.barrier_blocks = read_count(node.at("num_threadblocks"));
  }
  if (op.type == OpType::pipeline) {
    const JsonNode context = node.at("iter_context");
    op.unit_size = context.at("unit_size").integer(1, INT32_MAX);
    op.pipeline_chunks = read_count(context.at("num_chunks"));
    op.pipeline_ops = length(node.at("ops").elements());
  }
  return op;
}

Block read_block(const JsonNode& node) {
  Block block{.line = node.line()};
  for (const JsonNode& entry : node.at("channels").elements())
    append_indices(entry.at("channel_ids"),
                   block.channel_ids[read_channel_type(entry.at("channel_type"), 3)]);
  for (const JsonNode& entry : elements_if_present(node, "remote_buffer_refs"))
    append_indices(entry.at("remote_buffer_ids"),
                   block.remote_buffer_ids[read_channel_type(entry.at("access_channel_type"), 2)]);
  for (const JsonNode& entry : node.at("ops").elements()) {
    if (block.ops.emplace_back(read_operation(entry)).type != OpType::pipeline) continue;
    for (const JsonNode& inner : entry.at("ops").elements())
      if (block.ops.emplace_back(read_operation(inner)).type == OpType::pipeline)
        inner.fail("is a pipeline, and pipelines do not nest");
  }
  return block;
}

void read_channels(const JsonNode& entry, Rank& rank) {
  const ChannelType type = read_channel_type(entry.at("channel_type"), 3);
  if (type != ChannelType::nvswitch)
    return append_indices(entry.at("connected_to"), rank.peers[type]);
  const BufferKind buffer = read_buffer_type(entry.at("buffer_type"));
  for (const JsonNode& group : entry.at("rank_groups").elements()) {
    read_index(group.at("size"));  // The loader requires it, but the executor does not use it.
    append_indices(group.at("ranks"), rank.switch_channels.emplace_back(buffer).ranks);
  }
}

Rank read_rank(const JsonNode& node) {
  Rank rank{.chunks = {read_index(node.at("input_chunks")), read_index(node.at("output_chunks")),
                       read_index(node.at("scratch_chunks"))},
            .line = node.line()};
  for (const JsonNode& entry : node.at("channels").elements()) read_channels(entry, rank);
  for (const JsonNode& entry : node.at("remote_buffers").elements()) {
    RemoteBuffer buffer{read_index(entry.at("rank")), read_buffer_type(entry.at("type"))};
    for (const JsonNode& type : entry.at("access_channel_types").elements())
      buffer.access_types.push_back(read_channel_type(type, 2));
    rank.remote_buffers.push_back(std::move(buffer));
  }
  for (const JsonNode& entry : elements_if_present(node, "semaphores"))
    rank.semaphores.push_back(read_index(entry.at("init_value")));
  for (const JsonNode& entry : node.at("threadblocks").elements()) {
    require_id(entry, length(rank.blocks));
    rank.blocks.push_back(read_block(entry));
  }
  return rank;
}

Plan read_plan(const JsonNode& root) {
  const JsonNode gpus = root.at("gpus");
  Plan plan{.name = root.at("name").text(),
            .collective = root.at("collective").text(),
            .protocol = root.at("protocol").text() == "LL" ? Protocol::ll : Protocol::simple,
            .in_place = root.at("inplace").boolean()};
  if (const auto value = root.find("reuse_resources")) plan.reuse_resources = value->boolean();
  if (const auto value = root.find("use_double_scratch_buffer"))
    plan.double_scratch = value->boolean();
  if (const auto value = root.find("buffer_alignment")) plan.alignment = read_count(*value);
  if (const auto value = root.find("num_threads_per_block")) plan.threads = read_count(*value);
  if (const auto value = root.find("min_message_size"))
    plan.min_message_size = value->saturated_size();
  if (const auto value = root.find("max_message_size"))
    plan.max_message_size = value->saturated_size();

  const std::vector<JsonNode> ranks = gpus.elements();
  if (ranks.empty() || length(ranks) > limits::ranks)
    gpus.fail(fmt::format("must have from 1 to {} entries, not {}", limits::ranks, ranks.size()));
  if (const auto value = root.find("root")) plan.root = value->integer(0, length(ranks) - 1);
  for (const JsonNode& entry : ranks) {
    require_id(entry, length(plan.ranks));
    plan.ranks.push_back(read_rank(entry));
  }
  return plan;
}

}  // namespace

Plan parse_json(std::string bytes, std::string file) {
  if (std::ssize(bytes) > limits::plan_bytes)
    throw UsageError(Diagnostic{.place = FileLocation(file),
                                .message = fmt::format("the file is larger than the limit of {}",
                                                       format_size(limits::plan_bytes))});
  const bool is_utf16 = bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
  const std::string text = decode_text(std::move(bytes), file);
  Plan plan = read_plan(JsonDocument(text, file).root());
  if (text.find('/') != std::string::npos && !is_strict_json(text)) plan.syntax_issue = "a comment";
  if (is_utf16) plan.syntax_issue = "UTF-16";
  plan.file = std::move(file);
  return plan;
}

}  // namespace tutti::mscclpp
