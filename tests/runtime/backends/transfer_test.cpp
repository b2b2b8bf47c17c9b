// Runs transfers on every backend, and compares them with an element-by-element reference.
#include <tutti/dsl/support/hash.h>
#include <tutti/dsl/support/index.h>
#include <tutti/tests/support/backend_config.h>
#include <tutti/tests/support/random_transfer.h>
#include <tutti/tests/support/reference_float.h>

#include <bit>
#include <cstring>
#include <map>
#include <numeric>

namespace tutti::test {
namespace {

using ElementWords = std::array<std::uint64_t, 2>;  // The element is in the first bytes.

const ReferenceFloat& reference_for(DataType type) {
  using enum DataType;
  static const std::map<DataType, ReferenceFloat> formats{{f16, ReferenceFloat(f16)},
                                                          {bf16, ReferenceFloat(bf16)},
                                                          {f8e4m3, ReferenceFloat(f8e4m3)},
                                                          {f8e5m2, ReferenceFloat(f8e5m2)}};
  return formats.at(type);
}

/// Returns the bits of a source's element in one run, after the cast to the type `to`.
ElementWords element_bits(const RandomTransfer& transfer, SourceElement element, int run,
                          DataType to) {
  if (element.source < 0) return {};
  const DataType from = transfer.sources[element.source].type;
  const std::uint64_t hash = mix64(mix64(element.source * 2 + run) + element.index);
  if (from != DataType::f32 && !is_short_float(from)) return {hash, mix64(hash)};
  double value = static_cast<double>(hash % 65536) / 256 - 128;
  if (from != DataType::f32) value = reference_for(from).decode(reference_for(from).encode(value));
  if (to != DataType::f32) return {reference_for(to).encode(value)};
  return {std::bit_cast<std::uint32_t>(static_cast<float>(value))};
}

/// A rank's local tensor. Depending on `variant` it is row-major, has gaps, or is column-major.
class LocalShard {
 public:
  LocalShard(Communicator& comm, const TensorDesc& desc, int variant)
      : indices_(reference_local_indices(desc.layout, comm.rank())),
        spacing_(variant % 3 == 1 ? 2 : 1),
        memory_(comm.allocate(indices_.size() * spacing_ * size_of(desc.type))),
        tensor_{memory_.address(), desc.type} {
    if (indices_.empty()) return;
    tensor_.shape = desc.layout.local_shape(comm.rank());
    const int dims = length(tensor_.shape);
    strides_.resize(dims);
    for (std::int64_t stride = spacing_, position = 0; position < dims; ++position) {
      const std::int64_t dim = variant % 3 == 2 ? position : dims - 1 - position;
      strides_[dim] = std::exchange(stride, stride * tensor_.shape[dim]);
    }
    if (variant % 3 != 0) tensor_.strides = strides_;
  }

  const LocalTensor& tensor() const { return tensor_; }

  /// Returns the memory that has these elements, by their global indices, and 0xee in the gaps.
  std::vector<std::byte> image(const std::function<ElementWords(std::int64_t)>& bits_of) const {
    std::vector<std::byte> bytes(memory_.size(), std::byte{0xee});
    const int size = size_of(tensor_.type);
    for (int number = 0; number < length(indices_); ++number) {
      std::int64_t offset = 0;
      std::int64_t rest = number;
      for (int dim = length(strides_) - 1; dim >= 0; rest /= tensor_.shape[dim--])
        offset += rest % tensor_.shape[dim] * strides_[dim];
      std::memcpy(&bytes[offset * size], bits_of(indices_[number]).data(), size);
    }
    return bytes;
  }

  void write(const std::vector<std::byte>& bytes) const { memory_.write(0, bytes); }
  void clear() const { write(std::vector(memory_.size(), std::byte{0xee})); }

  std::vector<std::byte> read() const {
    std::vector<std::byte> bytes(memory_.size());
    memory_.read(0, bytes);
    return bytes;
  }

 private:
  Numbers indices_;
  int spacing_;
  Memory memory_;
  LocalTensor tensor_;
  Sizes strides_;
};

/// The tensors of one side that have this rank in their mesh.
struct ListedTensors {
  ListedTensors(Communicator& comm, const std::vector<TensorDesc>& all) {
    for (int number = 0; number < length(all); ++number) {
      if (!all[number].layout.mesh().contains(comm.rank())) continue;
      numbers.push_back(number);
      descs.push_back(all[number]);
      tensors.push_back(shards.emplace_back(comm, all[number], number + comm.rank()).tensor());
    }
  }

  std::vector<int> numbers;
  std::vector<TensorDesc> descs;
  std::vector<LocalShard> shards;
  std::vector<LocalTensor> tensors;
};

void check_random_transfer(Communicator& comm, const RandomTransfer& transfer, int runs) {
  const ListedTensors sources(comm, transfer.sources);
  const ListedTensors targets(comm, transfer.targets);
  const TransferPlan plan = comm.plan_transfer(sources.descs, targets.descs, transfer.options);
  require(plan.staging_bytes() <= transfer.options.staging_bytes.value_or(INT64_MAX),
          "the plan has too much staging");
  for (int run = 0; run < runs; ++run) {
    for (int index = 0; index < length(sources.shards); ++index)
      sources.shards[index].write(sources.shards[index].image([&](std::int64_t element) {
        return element_bits(transfer, {sources.numbers[index], element}, run,
                            sources.descs[index].type);
      }));
    for (const LocalShard& shard : targets.shards) shard.clear();
    comm.run(plan, sources.tensors, targets.tensors);
    for (int index = 0; index < length(targets.shards); ++index) {
      const std::vector expected = targets.shards[index].image([&](std::int64_t element) {
        return element_bits(transfer, transfer.origins[targets.numbers[index]][element], run,
                            targets.descs[index].type);
      });
      require(targets.shards[index].read() == expected, targets.descs[index].name + " is wrong");
    }
  }
}

TEST_CASE("random transfers write every target element, and nothing else") {
  std::vector<RandomTransfer> transfers;
  for (int seed = 0; seed < trials(8); ++seed) {
    Random random(seed);
    transfers.push_back(random_transfer(random, {.ranks = 4}));
  }
  run_with_p2p(4, [&](Communicator& comm) {
    for (const RandomTransfer& transfer : transfers) check_random_transfer(comm, transfer, 1);
  });
}

TEST_CASE("many random transfers are right on the CPU") {
  for (const int ranks : {1, 3, 6}) {
    std::vector<RandomTransfer> transfers;
    for (int seed = 0; seed < trials(60); ++seed) {
      Random random(1000 * ranks + seed);
      transfers.push_back(random_transfer(random, {.ranks = ranks}));
    }
    CHECK_NOTHROW(Communicator::threads(ranks, [&](Communicator& comm) {
      for (const RandomTransfer& transfer : transfers) check_random_transfer(comm, transfer, 2);
    }));
  }
}

TEST_CASE("a transfer that is larger than its staging runs in rounds, again and again") {
  // Rank 0 feeds the node of ranks 1 and 2, which forward to each other. The odd sizes make slices
  // end within rows, and the types make a message have elements of several sizes.
  RandomTransfer transfer{.options = {topology_with_nodes({0, 1, 1}), false, 64 << 10}};
  const auto add = [&](DataType from, DataType to, const char* placements) {
    const int source = length(transfer.sources);
    const std::string name = std::to_string(source);
    transfer.sources.push_back({name, Layout::parse("5x37x53", "[0,2]", "S(1)"), from});
    transfer.targets.push_back({name, Layout::parse("5x37x53", "[1,2]", placements), to});
    transfer.origins.emplace_back();
    for (int index = 0; index < 5 * 37 * 53; ++index)
      transfer.origins.back().push_back({source, index});
  };
  add(DataType::f8e4m3, DataType::f32, "R");
  add(DataType::c128, DataType::c128, "R");
  add(DataType::f32, DataType::bf16, "S(2)");
  run_with_p2p(3, [&](Communicator& comm) { check_random_transfer(comm, transfer, 2); });
}

}  // namespace
}  // namespace tutti::test
