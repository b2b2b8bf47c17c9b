#include <tutti/dsl/support/index.h>
#include <tutti/tests/support/random_transfer.h>

#include <algorithm>
#include <map>

namespace tutti::test {
namespace {

/// An expression, and its value element by element.
struct TracedTensor {
  TensorExpr expr;
  Sizes shape;
  std::vector<SourceElement> elements{};

  SourceElement at(const Sizes& indices) const {
    std::int64_t number = 0;
    for (int dim = 0; dim < length(shape); ++dim) number = number * shape[dim] + indices[dim];
    return elements.at(number);
  }
};

TracedTensor trace(TensorExpr expr, const Sizes& shape,
                   const std::function<SourceElement(Sizes)>& element_at) {
  TracedTensor result{std::move(expr), shape};
  for (std::int64_t number = 0; number < count_elements(shape); ++number) {
    Sizes indices(shape.size());
    std::int64_t rest = number;
    for (int dim = length(shape) - 1; dim >= 0; rest /= shape[dim--])
      indices[dim] = rest % shape[dim];
    result.elements.push_back(element_at(indices));
  }
  return result;
}

/// Returns a tensor whose index i along `dim` is index `old_index(i)` of `x`, or else padding.
TracedTensor reindex(const TracedTensor& x, TensorExpr expr, int dim, std::int64_t size,
                     const std::function<std::int64_t(std::int64_t)>& old_index) {
  Sizes shape = x.shape;
  shape[dim] = size;
  return trace(std::move(expr), shape, [&](Sizes indices) {
    indices[dim] = old_index(indices[dim]);
    return indices[dim] < x.shape[dim] ? x.at(indices) : SourceElement{};
  });
}

class TransferGenerator {
 public:
  TransferGenerator(Random& random, const RandomTransferOptions& options)
      : random_(random), options_(options) {}

  RandomTransfer run() && {
    for (int count = random_.between(1, 5); count > 0; --count) add_targets();
    std::vector<int> nodes(options_.ranks);
    const int node_count = random_.between(1, 3);
    for (int& node : nodes) node = random_.below(node_count);
    transfer_.options.topology = topology_with_nodes(nodes);
    return std::move(transfer_);
  }

 private:
  Layout any_layout(const Sizes& shape) {
    const Mesh mesh = random_mesh(random_, options_.ranks);
    for (;;)
      if (Layout layout = random_layout(random_, shape, mesh, Op::sum); !layout.op()) return layout;
  }

  DataType any_type() {
    using enum DataType;
    constexpr std::array floats{f32, bf16, f16, f8e4m3, f8e5m2};
    return casts_ ? floats[random_.below(length(floats))] : type_;
  }

  TracedTensor new_source(const Sizes& shape) {
    const int source = length(transfer_.sources);
    const std::string name = "source" + std::to_string(source);
    // Often repeat a layout, as the layers of a model do.
    const bool repeats = source > 0 && transfer_.sources.back().layout.shape() == shape;
    transfer_.sources.push_back(
        {name, repeats ? transfer_.sources.back().layout : any_layout(shape), any_type()});
    std::int64_t index = 0;
    return trace(TensorExpr(name), shape,
                 [&](const Sizes&) { return SourceElement{source, index++}; });
  }

  std::int64_t divisor_of(std::int64_t size) {
    for (;;)
      if (const int divisor = random_.between(1, 4); size % divisor == 0) return divisor;
  }

  TracedTensor slice(const TracedTensor& x, int dim) {
    const auto size = static_cast<int>(x.shape[dim]);
    const int start = random_.between(0, size / 2);
    const int stop = random_.between(size / 2, size);
    const int step = options_.has_steps ? random_.between(1, 3) : 1;
    const std::int64_t written_stop = stop == size ? TensorExpr::end : stop - size;
    return reindex(x, x.expr.slice(dim - length(x.shape), start, written_stop, step), dim,
                   (stop - start + step - 1) / step,
                   [=](std::int64_t i) { return start + i * step; });
  }

  TracedTensor select(const TracedTensor& x, int dim) {
    if (x.shape[dim] == 0) return x;
    const int index = random_.below(static_cast<int>(x.shape[dim]));
    TracedTensor result =
        reindex(x, x.expr.select(dim, index), dim, 1, [=](std::int64_t) { return index; });
    result.shape.erase(result.shape.begin() + dim);
    return result;
  }

  TracedTensor transpose(const TracedTensor& x, int dim) {
    const int other = random_.below(length(x.shape));
    const auto swapped = [=](Sizes values) {
      std::swap(values[dim], values[other]);
      return values;
    };
    return trace(x.expr.transpose(dim, other), swapped(x.shape),
                 [&](const Sizes& indices) { return x.at(swapped(indices)); });
  }

  TracedTensor pad(const TracedTensor& x, int dim) {
    const std::int64_t size = x.shape[dim] + random_.below(4);
    return reindex(x, x.expr.pad(dim, size), dim, size, [](std::int64_t i) { return i; });
  }

  TracedTensor repeat(const TracedTensor& x, int dim) {
    const std::int64_t block = divisor_of(x.shape[dim]);
    const int repeats = random_.between(1, 3);
    return reindex(x, x.expr.repeat_interleave(dim, repeats, block), dim, x.shape[dim] * repeats,
                   [=](std::int64_t i) { return i / (block * repeats) * block + i % block; });
  }

  TracedTensor cat(const TracedTensor& x, int dim) {
    const std::int64_t shards = divisor_of(x.shape[dim]);
    Sizes shape = x.shape;
    shape[dim] = shards * random_.below(4);
    const TracedTensor y = random_.one_in(4) ? x : new_source(shape);
    const std::int64_t x_part = x.shape[dim] / shards;
    const std::int64_t y_part = y.shape[dim] / shards;
    shape[dim] = x.shape[dim] + y.shape[dim];
    return trace(TensorExpr::cat({x.expr, y.expr}, dim, shards), shape, [&](Sizes indices) {
      const std::int64_t shard = indices[dim] / (x_part + y_part);
      const std::int64_t index = indices[dim] % (x_part + y_part);
      indices[dim] = index < x_part ? shard * x_part + index : shard * y_part + index - x_part;
      return (index < x_part ? x : y).at(indices);
    });
  }

  TracedTensor stack(const TracedTensor& x) {
    const int dim = random_.between(0, length(x.shape));
    const TracedTensor y = new_source(x.shape);
    Sizes shape = x.shape;
    shape.insert(shape.begin() + dim, 2);
    return trace(TensorExpr::stack({x.expr, y.expr}, dim), shape, [&](Sizes indices) {
      const TracedTensor& part = indices[dim] == 0 ? x : y;
      indices.erase(indices.begin() + dim);
      return part.at(indices);
    });
  }

  TracedTensor any_operation(const TracedTensor& x) {
    if (x.shape.empty() || random_.one_in(7)) return stack(x);
    constexpr std::array operations{&TransferGenerator::slice,     &TransferGenerator::select,
                                    &TransferGenerator::transpose, &TransferGenerator::pad,
                                    &TransferGenerator::repeat,    &TransferGenerator::cat};
    const auto operation = operations[random_.below(length(operations))];
    return (this->*operation)(x, random_.below(length(x.shape)));
  }

  /// Adds one or two targets that start from one source.
  void add_targets() {
    casts_ = options_.has_casts && random_.one_in(2);
    type_ = static_cast<DataType>(random_.below(length(data_type_names)));
    if (random_.one_in(2)) {
      shape_.resize(random_.below(4));
      for (std::int64_t& size : shape_)
        size = random_.one_in(20) ? 0 : random_.between(1, options_.max_size);
    }
    const TracedTensor source = new_source(shape_);
    for (int targets = random_.between(1, 2); targets > 0; --targets) {
      TracedTensor value = source;
      for (int operations = random_.below(4); operations > 0; --operations)
        value = any_operation(value);
      transfer_.targets.push_back({"target" + std::to_string(transfer_.targets.size()),
                                   any_layout(value.shape), any_type(), value.expr});
      transfer_.origins.push_back(value.elements);
    }
  }

  Random& random_;
  RandomTransferOptions options_;
  RandomTransfer transfer_;
  Sizes shape_{3, 4};
  bool casts_ = false;
  DataType type_ = DataType::f32;
};

}  // namespace

RandomTransfer random_transfer(Random& random, const RandomTransferOptions& options) {
  return TransferGenerator(random, options).run();
}

Topology topology_with_nodes(const std::vector<int>& nodes) {
  std::map<int, std::vector<int>> ranks_by_node;
  TopologyDesc desc{.name = "nodes", .ranks = length(nodes), .switches = {"network"}};
  for (int rank = 0; rank < length(nodes); ++rank) {
    ranks_by_node[nodes[rank]].push_back(rank);
    desc.add_duplex({.from = rank, .to = length(nodes), .bandwidth = 1});
  }
  for (const auto& [node, ranks] : ranks_by_node) desc.nodes.push_back(ranks);
  return Topology(desc);
}

}  // namespace tutti::test
