#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/text.h>
#include <tutti/dsl/tensor/layout_numbering.h>
#include <tutti/runtime/common/strided_copy.h>
#include <tutti/runtime/transfer/match.h>

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace tutti {
namespace {

class TensorMatcher {
 public:
  TensorMatcher(std::span<const TensorDesc> sources, std::vector<int> nodes,
                std::vector<std::string> mismatches)
      : sources_(sources), is_used_(sources.size()), mismatches_(std::move(mismatches)) {
    spec_.nodes = std::move(nodes);
    spec_.first_padding = length(sources);
    for (const TensorDesc& source : sources) {
      const bool is_new = source_indices_.try_emplace(source.name, length(spec_.sources)).second;
      spec_.sources.push_back(check_tensor("source", source, is_new));
      if (source.value) report("source", source.name, "has an expression, which only targets can");
    }
  }

  void add_target(const TensorDesc& target) {
    spec_.targets.push_back(
        check_tensor("target", target, target_names_.insert(target.name).second));
    const TensorExpr value = target.value.value_or(TensorExpr(target.name));
    if (!check_operands(target, value)) return;
    std::optional<PiecewiseTensor> result = try_evaluate(target, value);
    if (!result) return;
    if (result->shape != target.layout.shape())
      return report(
          "target", target.name,
          fmt::format("has shape {}, but its {} has shape {}", format_sizes(target.layout.shape()),
                      target.value ? "expression" : "source", format_sizes(result->shape)));
    pieces_ += length(result->pieces);
    elements_ += target.layout.elements();
    if (pieces_ > limits::transfer_entries || elements_ > limits::transfer_elements)
      throw UsageError(fmt::format("the targets may have {} elements in {} pieces, and no more",
                                   limits::transfer_elements, limits::transfer_entries));
    for (TensorPiece& piece : result->pieces)
      if (piece.source == none) add_padding(target, piece);
    spec_.targets.back().pieces = std::move(result->pieces);
  }

  TransferSpec finish(bool allow_unused_sources) && {
    std::vector<std::string_view> unused;
    for (const TensorDesc& source : sources_)
      if (!is_used_[source_indices_[source.name]]) unused.push_back(source.name);
    report_missing(unused);
    if (!allow_unused_sources)
      for (const std::string_view name : unused) report("source", name, "is in no target");
    if (!mismatches_.empty())
      throw transfer_mismatch_error(
          mismatches_, allow_unused_sources || unused.empty()
                           ? ""
                           : "to leave sources out, set the option allow_unused_sources");

    spec_.layouts = layouts_.layouts();
    for (const Layout& layout : spec_.layouts)
      spec_.nodes.resize(std::max(length(spec_.nodes), layout.mesh().end_rank()));
    return std::move(spec_);
  }

 private:
  void report(std::string_view role, std::string_view name, std::string_view text) {
    mismatches_.push_back(fmt::format("{} {}", describe_tensor(role, name), text));
  }

  TransferTensor check_tensor(std::string_view role, const TensorDesc& tensor, bool is_new) {
    if (!is_new) report(role, tensor.name, "is listed twice");
    if (tensor.type > DataType::c128) report(role, tensor.name, "has an invalid data type");
    if (tensor.layout.op())
      report(role, tensor.name, "has a Partial placement, but a transfer does not reduce");
    const int end_rank = tensor.layout.mesh().end_rank();
    if (!spec_.nodes.empty() && end_rank > length(spec_.nodes))
      report(role, tensor.name,
             fmt::format("has rank {} in its mesh, but the last rank is {}", end_rank - 1,
                         length(spec_.nodes) - 1));
    return {tensor.name, layouts_.add(tensor.layout), tensor.type};
  }

  /// Checks the names and types of the sources in `value`. Returns whether all exist.
  bool check_operands(const TensorDesc& target, const TensorExpr& value) {
    const std::vector<std::string_view> names = source_names(value);
    const std::size_t missing_before = missing_.size();
    for (const std::string_view name : std::set(names.begin(), names.end())) {
      const auto found = source_indices_.find(name);
      if (found == source_indices_.end()) {
        missing_.emplace_back(target.name, name);
        continue;
      }
      is_used_[found->second] = true;
      const TensorDesc& source = sources_[found->second];
      if (source.opaque_type != target.opaque_type || !can_cast(source.type, target.type))
        report("target", target.name,
               fmt::format("is {}, but {} is {}, and there is no cast between them",
                           type_name(target), describe_tensor("source", name), type_name(source)));
    }
    return missing_.size() == missing_before;
  }

  std::optional<PiecewiseTensor> try_evaluate(const TensorDesc& target, const TensorExpr& value) {
    try {
      return evaluate(value, [&](const std::string& name) {
        const int source = source_indices_[name];
        return whole_tensor(source, sources_[source].layout.shape());
      });
    } catch (const UsageError& error) {
      report("target", target.name, "has an invalid expression: " + error.diagnostics()[0].message);
      return std::nullopt;
    }
  }

  /// Makes `piece` the whole of a new source of zeros.
  void add_padding(const TensorDesc& target, TensorPiece& piece) {
    Sizes shape;
    for (PieceAxis& axis : piece.axes) {
      shape.push_back(axis.count);
      axis.start = 0;
      axis.step = 1;
    }
    const Mesh& mesh = target.layout.mesh();
    const Layout replicated(shape, mesh, std::vector<Placement>(mesh.shape().size()));
    piece.source = length(spec_.sources);
    spec_.sources.push_back({{}, layouts_.add(replicated), target.type});
  }

  // The search for a similar name is slow, so only the first few missing sources get one.
  void report_missing(std::span<const std::string_view> unused) {
    for (int index = 0; const auto& [target, source] : missing_) {
      std::string text = source == target ? "has no source"
                                          : fmt::format("needs {}, which is missing",
                                                        describe_tensor("source", source));
      if (const auto similar =
              index++ < limits::faults_shown ? nearest_name(unused, source) : std::nullopt)
        text += fmt::format("; did you mean {}?", describe_tensor("source", *similar));
      report("target", target, text);
    }
  }

  std::span<const TensorDesc> sources_;
  std::unordered_map<std::string_view, int> source_indices_;
  std::vector<bool> is_used_;
  std::set<std::string_view> target_names_;
  std::vector<std::pair<std::string, std::string>> missing_;  // A target, and a source it needs.
  std::vector<std::string> mismatches_;
  std::int64_t pieces_ = 0;
  std::int64_t elements_ = 0;
  LayoutNumbering layouts_;
  TransferSpec spec_;
};

}  // namespace

UsageError transfer_mismatch_error(const std::vector<std::string>& mismatches, std::string help) {
  Diagnostic error{.message = fmt::format("the transfer has {}, and nothing was written",
                                          pluralize(length(mismatches), "problem")),
                   .help = std::move(help)};
  for (const std::string& mismatch : mismatches) error.notes.push_back({.message = mismatch});
  return UsageError(error);
}

std::string describe_tensor(std::string_view role, std::string_view name) {
  return fmt::format("{} '{}'", role, escape_controls(name));
}

std::string type_name(const TensorDesc& tensor) {
  return escape_controls(tensor.opaque_type.empty() ? name(tensor.type) : tensor.opaque_type);
}

std::vector<int> nodes_of(const TransferOptions& options) {
  std::vector<int> nodes;
  for (int rank = 0; options.topology && rank < options.topology->ranks(); ++rank)
    nodes.push_back(options.topology->node_of(rank));
  return nodes;
}

TransferSpec match_tensors(std::span<const TensorDesc> sources, std::span<const TensorDesc> targets,
                           std::vector<int> nodes, bool allow_unused_sources,
                           std::vector<std::string> mismatches) {
  TensorMatcher matcher(sources, std::move(nodes), std::move(mismatches));
  for (const TensorDesc& target : targets) matcher.add_target(target);
  return std::move(matcher).finish(allow_unused_sources);
}

}  // namespace tutti
