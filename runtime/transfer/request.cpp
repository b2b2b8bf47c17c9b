#include <tutti/dsl/support/text.h>
#include <tutti/dsl/tensor/layout_numbering.h>
#include <tutti/dsl/tensor/tensor_expr_node.h>
#include <tutti/runtime/transfer/match.h>
#include <tutti/runtime/transfer/request.h>

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace tutti {
namespace {

/// The shape, the mesh and the placements, as `Layout::parse` reads them.
using LayoutText = std::vector<std::string>;

// NOLINTBEGIN(misc-no-recursion): TensorExpr limits its depth
void write_expr(ByteWriter& writer, const TensorExpr& expr) {
  const TensorExpr::Node& node = expr.node();
  const int operands = length(node.operands);
  writer(node.kind, node.name, node.dim, node.arguments, operands);
  for (const TensorExpr& operand : node.operands) write_expr(writer, operand);
}

TensorExpr read_expr(ByteReader& reader) {
  TensorExpr::Node node;
  int operands = 0;
  reader(node.kind, node.name, node.dim, node.arguments, operands);
  while (operands-- > 0) node.operands.push_back(read_expr(reader));
  return TensorExpr(std::move(node));
}
// NOLINTEND(misc-no-recursion)

Layout replicated_layout(const Sizes& shape, const std::vector<int>& ranks) {
  return {shape, Mesh({length(ranks)}, ranks), {Replicate{}}};
}

/// Returns `layout` with a first mesh dimension that replicates it on `other_meshes`.
Layout replicated_over(const Layout& layout, const std::vector<Mesh>& other_meshes) {
  std::vector<int> shape = layout.mesh().shape();
  shape.insert(shape.begin(), length(other_meshes) + 1);
  std::vector<int> ranks = layout.mesh().ranks();
  for (const Mesh& mesh : other_meshes) std::ranges::copy(mesh.ranks(), std::back_inserter(ranks));
  std::vector<Placement> placements(shape.size());  // The first stays Replicate.
  std::ranges::copy(layout.placements(), placements.begin() + 1);
  return {layout.shape(), Mesh(std::move(shape), std::move(ranks)), std::move(placements)};
}

// A layout follows the first tensor that has it.
void write_tensors(ByteWriter& writer, std::span<const TensorDesc> tensors) {
  LayoutNumbering layouts;
  const int count = length(tensors);
  writer(count);
  for (const TensorDesc& tensor : tensors) {
    const Layout layout =
        tensor.infers_mesh ? replicated_layout(tensor.layout.shape(), {0}) : tensor.layout;
    const int known_layouts = length(layouts.layouts());
    const int index = layouts.add(layout);
    const bool has_value = tensor.value.has_value();
    writer(index);
    if (index == known_layouts) {
      const LayoutText text{format_sizes(layout.shape()), to_string(layout.mesh()),
                            to_string(layout.placements())};
      writer(text);
    }
    writer(tensor.name, tensor.type, tensor.opaque_type, tensor.infers_mesh, has_value);
    if (tensor.value) write_expr(writer, *tensor.value);
  }
}

std::string describe_desc(const TensorDesc& tensor) {
  return fmt::format("{} {}", type_name(tensor),
                     tensor.infers_mesh ? format_sizes(tensor.layout.shape()) + ", replicated"
                                        : to_string(tensor.layout));
}

/// Merges the sources, or the targets, of all requests.
class TensorMerger {
 public:
  TensorMerger(std::string_view role, std::span<const SharedBytes> requests, int ranks,
               std::vector<std::string>& errors)
      : role_(role), requests_(requests), request_of_(ranks), errors_(errors) {
    for (int request = 0; request < length(requests); ++request)
      for (const int rank : requests[request].ranks) request_of_[rank] = request;
  }

  void read_tensors(ByteReader& reader, int request) {
    std::vector<Layout> layouts;
    int count = 0;
    for (reader(count); count > 0; --count) {
      int index = 0;
      reader(index);
      if (index == length(layouts)) layouts.push_back(read_layout(reader));
      TensorDesc tensor{{}, layouts[index]};
      bool has_value = false;
      reader(tensor.name, tensor.type, tensor.opaque_type, tensor.infers_mesh, has_value);
      if (has_value) tensor.value = read_expr(reader);
      add(std::move(tensor), request);
    }
  }

  std::vector<TensorDesc> finish() && {
    for (int index = 0; index < length(tensors_); ++index) {
      TensorDesc& tensor = tensors_[index];
      const std::vector<int>& requests = listings_[index].requests;
      if (tensor.infers_mesh)
        tensor.layout = replicated_layout(tensor.layout.shape(), ranks_of(requests));
      else if (!listings_[index].other_meshes.empty())
        tensor.layout = replicated_over(tensor.layout, listings_[index].other_meshes);
      check_listed(tensor, requests);
    }
    return std::move(tensors_);
  }

 private:
  struct Listing {
    std::vector<int> requests{};       // Those that have the tensor, in ascending order.
    std::vector<Mesh> other_meshes{};  // They are disjoint, and each holds a replica.
    bool has_conflict = false;
  };

  Layout read_layout(ByteReader& reader) {
    LayoutText text;
    reader(text);
    auto known = layouts_.find(text);
    if (known == layouts_.end())
      known = layouts_.emplace(text, Layout::parse(text[0], text[1], text[2])).first;
    return known->second;
  }

  void report(const TensorDesc& tensor, const std::string& text) {
    errors_.push_back(fmt::format("{} {}", describe_tensor(role_, tensor.name), text));
  }

  /// Accepts a tensor that differs from the first one only in the ranks of its mesh, unless that
  /// mesh overlaps another one of the tensor.
  static bool add_replica(Listing& listing, const TensorDesc& first, TensorDesc tensor) {
    const Layout layout = std::exchange(tensor.layout, first.layout);
    const Mesh& mesh = layout.mesh();
    if (tensor != first || layout.shape() != first.layout.shape() ||
        layout.placements() != first.layout.placements() ||
        mesh.shape() != first.layout.mesh().shape())
      return false;
    if (std::ranges::find(listing.other_meshes, mesh) != listing.other_meshes.end()) return true;
    const auto overlaps = [&](const Mesh& other) {
      return std::ranges::any_of(mesh.ranks(), [&](int rank) { return other.contains(rank); });
    };
    if (overlaps(first.layout.mesh()) || std::ranges::any_of(listing.other_meshes, overlaps))
      return false;
    listing.other_meshes.push_back(mesh);
    return true;
  }

  void add(TensorDesc tensor, int request) {
    const auto [entry, is_new] = indices_.try_emplace(tensor.name, length(tensors_));
    if (is_new) {
      tensors_.push_back(std::move(tensor));
      listings_.push_back({{request}});
      return;
    }
    const TensorDesc& first = tensors_[entry->second];
    Listing& listing = listings_[entry->second];
    const int rank = requests_[request].ranks[0];
    if (listing.requests.back() == request)
      return report(tensor, fmt::format("is listed twice on rank {}", rank));
    listing.requests.push_back(request);
    if (tensor == first || add_replica(listing, first, tensor) ||
        std::exchange(listing.has_conflict, true))
      return;
    const int first_rank = requests_[listing.requests[0]].ranks[0];
    report(tensor,
           tensor.value != first.value
               ? fmt::format("has different expressions on ranks {} and {}", first_rank, rank)
               : fmt::format("is {} on rank {}, but {} on rank {}", describe_desc(first),
                             first_rank, describe_desc(tensor), rank));
  }

  std::vector<int> ranks_of(const std::vector<int>& requests) const {
    std::vector<int> ranks;
    for (const int request : requests)
      std::ranges::copy(requests_[request].ranks, std::back_inserter(ranks));
    std::ranges::sort(ranks);
    return ranks;
  }

  void check_listed(const TensorDesc& tensor, const std::vector<int>& requests) {
    std::vector<int> missing;
    for (const int rank : tensor.layout.mesh().ranks())
      if (rank < length(request_of_) && !std::ranges::binary_search(requests, request_of_[rank]) &&
          tensor.layout.local_elements(rank) > 0)
        missing.push_back(rank);
    if (!missing.empty())
      report(tensor,
             fmt::format("has a shard on {}, but is not listed there", format_ranks(missing)));
  }

  std::string_view role_;
  std::span<const SharedBytes> requests_;
  std::vector<int> request_of_;  // By rank.
  std::vector<std::string>& errors_;
  std::map<LayoutText, Layout> layouts_;
  std::unordered_map<std::string, int> indices_;
  std::vector<TensorDesc> tensors_;
  std::vector<Listing> listings_;
};

}  // namespace

ByteString serialize_request(std::span<const TensorDesc> sources,
                             std::span<const TensorDesc> targets,
                             std::span<const std::string> errors) {
  ByteWriter writer;
  const std::vector<std::string> texts(errors.begin(), errors.end());
  writer(texts);
  write_tensors(writer, sources);
  write_tensors(writer, targets);
  return std::move(writer.bytes);
}

TransferRequest merge_requests(std::span<const SharedBytes> requests, int ranks) {
  TransferRequest merged;
  TensorMerger sources("source", requests, ranks, merged.errors);
  TensorMerger targets("target", requests, ranks, merged.errors);
  for (int request = 0; request < length(requests); ++request) {
    ByteReader reader(requests[request].bytes);
    std::vector<std::string> errors;
    reader(errors);
    for (const std::string& error : errors)
      merged.errors.push_back(fmt::format("{}: {}", format_ranks(requests[request].ranks), error));
    sources.read_tensors(reader, request);
    targets.read_tensors(reader, request);
  }
  merged.sources = std::move(sources).finish();
  merged.targets = std::move(targets).finish();
  return merged;
}

}  // namespace tutti
