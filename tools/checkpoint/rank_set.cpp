#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/json_document.h>
#include <tutti/dsl/support/text.h>
#include <tutti/tools/checkpoint/indexed_set.h>
#include <tutti/tools/checkpoint/messages.h>
#include <tutti/tools/checkpoint/rank_set.h>

#include <fmt/format.h>

#include <algorithm>

namespace tutti::checkpoint {
namespace {

constexpr int layouts_version = 1;

std::string rank_file_name(int rank) { return fmt::format("rank-{:05}.safetensors", rank); }

void sort_by_name(SafetensorsFile& file) {
  std::ranges::sort(file.entries, {}, &HeaderEntry::name);
}

/// `names` and the file's entries must be sorted. `origin` says where the names come from.
void require_names(const SafetensorsFile& file, const std::vector<std::string>& names,
                   const std::string& origin) {
  if (std::ranges::equal(file.entries, names, {}, &HeaderEntry::name)) return;
  std::vector<std::string> found;
  for (const HeaderEntry& entry : file.entries) found.push_back(entry.name);
  std::vector<std::string> missing;
  std::ranges::set_difference(names, found, std::back_inserter(missing));
  if (!missing.empty())
    fail(file.path, fmt::format("the file lacks {}, unlike {}", quote_first_few(missing), origin));
  std::vector<std::string> extra;
  std::ranges::set_difference(found, names, std::back_inserter(extra));
  fail(file.path, fmt::format("the file has {}, unlike {}", quote_first_few(extra), origin));
}

/// Sets the shard of `rank` in each tensor. The file's entries must match `tensors` one to one.
void assign_shards(std::vector<StoredTensor>& tensors, const SafetensorsFile& file, int rank,
                   const std::string& help) {
  for (int i = 0; i < length(tensors); ++i) {
    StoredTensor& tensor = tensors[i];
    const HeaderEntry& entry = file.entries[i];
    const Sizes shape = tensor.layout.local_shape(rank);
    if (entry.shape != shape || entry.type != tensor.type)
      fail(file.path,
           fmt::format("'{}' is {} of {}, but rank {} of {} holds {} of {}", entry.name,
                       format_sizes(entry.shape), entry.type.name, rank, to_string(tensor.layout),
                       format_sizes(shape), tensor.type.name),
           help);
    tensor.shards.resize(tensor.layout.mesh().ranks().size());
    tensor.shards[tensor.layout.mesh().position(rank)] = {entry.offset, file.number};
  }
}

/// Calls `read` with the JSON in the metadata `key`, and makes its errors name the file and key.
void read_record(const SafetensorsFile& file, std::string_view key,
                 const std::function<void(const JsonDocument::Node&)>& read) {
  const std::string* text = find_value(file.metadata, key);
  if (text == nullptr) fail(file.path, fmt::format("the metadata has no '{}'", key));
  try {
    read(JsonDocument(*text, "").root());
  } catch (const UsageError& error) {
    const Diagnostic& cause = error.diagnostics()[0];
    fail(file.path, fmt::format("in the metadata '{}': {}", key, cause.message), cause.help);
  }
}

/// Adds the tensors to the checkpoint, in the order of their names. `file` must be sorted.
Mesh read_layouts(CheckpointReader& reader, const SafetensorsFile& file) {
  Checkpoint& checkpoint = reader.checkpoint();
  Mesh mesh({1});
  read_record(file, layouts_key, [&](const JsonDocument::Node& root) {
    if (const JsonDocument::Node version = root.at("version"); version.number() != layouts_version)
      version.fail(
          fmt::format("is {}, but this release reads only {}", version.number(), layouts_version),
          "use a later release of tutti");
    mesh = Mesh::parse(root.at("mesh").text());
    if (const auto empty = root.find("empty_metadata");
        empty && empty->boolean() && !checkpoint.metadata)
      checkpoint.metadata.emplace();
    for (const JsonDocument::Node& tensor : root.at("tensors").members()) {
      const std::string name(tensor.key());
      const auto entry = std::ranges::lower_bound(file.entries, name, {}, &HeaderEntry::name);
      if (entry == file.entries.end() || entry->name != name) tensor.fail("is not in the file");
      Sizes shape;
      for (const JsonDocument::Node& size : tensor.at("shape").elements())
        shape.push_back(size.saturated_size());
      checkpoint.tensors.push_back(
          {name, entry->type,
           reader.layouts().get(name, entry->type, shape, mesh,
                                parse_placements(tensor.at("placements").text()))});
    }
  });
  std::ranges::sort(checkpoint.tensors, {}, &StoredTensor::name);
  return mesh;
}

std::string format_layouts(const Checkpoint& source, const Mesh& mesh,
                           const std::vector<StoredTensor>& targets) {
  std::vector<std::string> members;
  for (const StoredTensor& tensor : targets)
    members.push_back(
        fmt::format(R"({}:{{"shape":[{}],"placements":"{}"}})", to_json_string(tensor.name),
                    fmt::join(tensor.layout.shape(), ","), to_string(tensor.layout.placements())));
  const bool has_empty_metadata = source.metadata && source.metadata->empty();
  return fmt::format(R"({{"version":{},"mesh":"{}",{}"tensors":{{{}}}}})", layouts_version,
                     to_string(mesh), has_empty_metadata ? R"("empty_metadata":true,)" : "",
                     fmt::join(members, ","));
}

OriginalSet read_original_set(const JsonDocument::Node& root) {
  OriginalSet set{plain_file_name(root.at("index_name")), root.at("index_text").text()};
  for (const JsonDocument::Node& file : root.at("files").elements()) {
    std::optional<Metadata>& metadata = set.metadata[plain_file_name(file.at("name"))];
    if (const auto values = file.find("metadata")) {
      metadata.emplace();
      for (const JsonDocument::Node& value : values->members())
        metadata->emplace_back(value.key(), value.text());
    }
  }
  return set;
}

std::string format_original_set(const OriginalSet& set) {
  std::vector<std::string> files;
  for (const auto& [name, metadata] : set.metadata)
    files.push_back(fmt::format(R"({{"name":{},"metadata":{}}})", to_json_string(name),
                                metadata ? format_metadata(*metadata) : "null"));
  return fmt::format(R"({{"index_name":{},"index_text":{},"files":[{}]}})",
                     to_json_string(set.index_name), to_json_string(set.index_text),
                     fmt::join(files, ","));
}

/// Returns the shape of a tensor, given the sums of its shards' sizes over all ranks.
Sizes infer_global_shape(Sizes sums, const Mesh& mesh, const std::vector<Placement>& placements) {
  for (int dim = 0; dim < length(sums); ++dim)
    for (int mesh_dim = 0; mesh_dim < std::min(length(placements), length(mesh.shape()));
         ++mesh_dim) {
      const auto* shard = std::get_if<Shard>(&placements[mesh_dim]);
      if (shard == nullptr || (shard->dim != dim && shard->dim != dim - length(sums)))
        sums[dim] /= mesh.shape()[mesh_dim];
    }
  return sums;
}

/// Returns the tensors of the files, with the sizes of their shards summed along each dimension.
std::vector<HeaderEntry> sum_shapes(CheckpointReader& reader, const std::vector<std::string>& paths,
                                    std::vector<std::string>& names) {
  SafetensorsFile first = reader.open(paths[0]);
  sort_by_name(first);
  for (const HeaderEntry& entry : first.entries) names.push_back(entry.name);
  for (const std::string& path : std::span(paths).subspan(1)) {
    SafetensorsFile file = reader.open(path);
    sort_by_name(file);
    require_names(file, names, paths[0]);
    for (int i = 0; i < length(names); ++i) {
      Sizes& sums = first.entries[i].shape;
      const Sizes& shape = file.entries[i].shape;
      if (shape.size() != sums.size())
        fail(path, fmt::format("'{}' has {}, but {} in {}", names[i],
                               pluralize(length(shape), "dimension"), sums.size(), paths[0]));
      for (int dim = 0; dim < length(shape); ++dim)
        sums[dim] = std::min(sums[dim] + shape[dim], limits::elements);
    }
  }
  return first.entries;
}

}  // namespace

void read_rank_set(CheckpointReader& reader, const SafetensorsFile& first,
                   const std::vector<std::string>& paths) {
  Checkpoint& checkpoint = reader.checkpoint();
  SafetensorsFile file = first;
  sort_by_name(file);
  const Mesh mesh = read_layouts(reader, file);
  std::vector<std::string> names;
  for (const StoredTensor& tensor : checkpoint.tensors) names.push_back(tensor.name);

  std::map<int, std::string> rank_paths;
  for (const std::string& path : paths) {
    if (path != first.path) file = reader.open(path);
    const std::string* layouts = find_value(file.metadata, layouts_key);
    if (layouts == nullptr || *layouts != *find_value(first.metadata, layouts_key))
      fail(path, fmt::format("the file does not record the same layouts as {}", first.path),
           "the folder must have the files of only one checkpoint");
    int rank = 0;
    read_record(file, rank_key, [&](const JsonDocument::Node& root) {
      rank = root.integer(0, limits::ranks - 1);
      mesh.position(rank);  // Throws for a rank outside the mesh.
    });
    if (const auto [other, is_new] = rank_paths.try_emplace(rank, path); !is_new)
      fail(path, fmt::format("the file is for rank {}, and so is {}", rank, other->second));
    if (find_value(file.metadata, original_set_key) != nullptr)
      read_record(file, original_set_key, [&](const JsonDocument::Node& root) {
        checkpoint.original_set = read_original_set(root);
      });
    sort_by_name(file);
    require_names(file, names, "the layouts that it records");
    assign_shards(checkpoint.tensors, file, rank, "");
  }

  std::vector<int> missing;
  for (const int rank : mesh.ranks())
    if (!rank_paths.contains(rank)) missing.push_back(rank);
  if (!missing.empty())
    fail(reader.input(),
         fmt::format("the checkpoint is for mesh {}, but has no file for {}", to_string(mesh),
                     format_ranks(missing)),
         fmt::format("the input must be a folder that also has {}", rank_file_name(missing[0])));
}

void read_foreign_rank_set(CheckpointReader& reader, const Sharding& sharding,
                           const std::vector<std::string>& paths) {
  std::vector<int> ranks = sharding.mesh.ranks();
  std::ranges::sort(ranks);
  if (paths.size() != ranks.size())
    fail(reader.input(), fmt::format("the input has {}, but its mesh {} has {}",
                                     pluralize(length(paths), "safetensors file"),
                                     to_string(sharding.mesh), pluralize(length(ranks), "rank")));

  // The headers are read twice, so that only one is in memory at a time.
  Checkpoint& checkpoint = reader.checkpoint();
  std::vector<std::string> names;
  const std::vector<HeaderEntry> sums = sum_shapes(reader, paths, names);
  const std::vector<const PlacementRule*> rules = sharding.match(names, "input", checkpoint);
  for (int i = 0; i < length(names); ++i) {
    const Sizes shape = infer_global_shape(sums[i].shape, sharding.mesh, rules[i]->placements);
    checkpoint.tensors.push_back(
        {names[i], sums[i].type,
         reader.layouts().get(names[i], sums[i].type, shape, sharding.mesh, rules[i]->placements)});
  }
  for (int i = 0; i < length(paths); ++i) {
    SafetensorsFile file = reader.open(paths[i]);
    sort_by_name(file);
    require_names(file, names, paths[0]);
    assign_shards(checkpoint.tensors, file, ranks[i],
                  "check the input's rule for this tensor; S(d:sizes) gives each shard's size");
  }
}

void create_rank_set(StagedOutput& output, const Checkpoint& source, const Mesh& mesh,
                     std::vector<StoredTensor>& targets, const ProgressCallback& progress) {
  const std::string layouts = format_layouts(source, mesh, targets);
  std::vector<StoredTensor*> tensors;
  for (StoredTensor& tensor : targets) {
    tensor.shards.reserve(mesh.ranks().size());
    tensors.push_back(&tensor);
  }
  for (const int rank : mesh.ranks()) {
    progress(0, 0);
    Metadata metadata = source.metadata.value_or(Metadata{});
    metadata.emplace_back(rank_key, std::to_string(rank));
    metadata.emplace_back(layouts_key, layouts);
    if (source.original_set && rank == mesh.ranks()[0])
      metadata.emplace_back(original_set_key, format_original_set(*source.original_set));
    output.create_safetensors(rank_file_name(rank), std::move(metadata), tensors, rank);
  }
}

}  // namespace tutti::checkpoint
