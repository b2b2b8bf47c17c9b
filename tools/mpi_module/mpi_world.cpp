#include <tutti/runtime/mpi.h>
#include <tutti/tools/mpi_module/mpi_world.h>

#include <climits>
#include <numeric>

namespace tutti::cli {
namespace {

MPI_Datatype mpi_type(DataType type) {
  switch (type) {
    case DataType::f32:
      return MPI_FLOAT;
    case DataType::f64:
      return MPI_DOUBLE;
    case DataType::i8:
      return MPI_INT8_T;
    case DataType::u8:
      return MPI_UINT8_T;
    case DataType::i32:
      return MPI_INT32_T;
    case DataType::u32:
      return MPI_UINT32_T;
    case DataType::i64:
      return MPI_INT64_T;
    case DataType::u64:
      return MPI_UINT64_T;
    case DataType::boolean:
      return MPI_C_BOOL;
    case DataType::i16:
      return MPI_INT16_T;
    case DataType::c64:
      return MPI_C_FLOAT_COMPLEX;
    case DataType::c128:
      return MPI_C_DOUBLE_COMPLEX;
    default:
      throw UsageError("MPI has no type " + std::string(name(type)));
  }
}

MPI_Op mpi_op(DataType type, Op op) {
  if (op == Op::avg) throw UsageError("MPI has no operation avg");
  using Ops = std::array<MPI_Op, op_names.size()>;
  const Ops on_numbers{MPI_SUM,     MPI_PROD, MPI_MIN, MPI_MAX,
                       MPI_OP_NULL, MPI_BAND, MPI_BOR, MPI_BXOR};
  const Ops on_booleans{MPI_LOR,     MPI_LAND, MPI_LAND, MPI_LOR,
                        MPI_OP_NULL, MPI_LAND, MPI_LOR,  MPI_LXOR};
  return (type == DataType::boolean ? on_booleans : on_numbers)[static_cast<int>(op)];
}

/// The counts and displacements of consecutive segments, as MPI takes them.
struct MpiSegments {
  std::vector<int> counts;
  std::vector<int> offsets;

  /// Allocates only at the first call, so that allocation does not add to MPI's time.
  void assign(Counts segments) {
    counts.assign(segments.begin(), segments.end());
    offsets.resize(counts.size());
    std::exclusive_scan(counts.begin(), counts.end(), offsets.begin(), 0);
  }
};

class MpiWorldImpl final : public MpiWorld {
 public:
  MpiWorldImpl() {
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks_);
  }

  int rank() const override { return rank_; }
  int ranks() const override { return ranks_; }
  void finalize() override { MPI_Finalize(); }

  Communicator connect(const CommunicatorOptions& options) override {
    return Communicator::from_mpi(MPI_COMM_WORLD, options);
  }

  void call(CollectiveKind kind, Input input, Output output, const CallOptions& options) override {
    const bool in_place = options.in_place.value_or(false);
    if (in_place ? kind == CollectiveKind::reducescatter : kind == CollectiveKind::broadcast)
      throw UsageError("MPI's " + std::string(name(kind)) + " does not support this in-place mode");
    const Parts parts = standard_parts(kind, ranks_);
    const std::int64_t part = spreads_from_root(kind) ? output.count : input.count / parts.input;
    if (part > INT_MAX) throw UsageError("MPI takes fewer than 2^31 elements a part");

    const int n = static_cast<int>(part);
    const int root = options.root;
    MPI_Datatype type = mpi_type(input.type);
    MPI_Comm world = MPI_COMM_WORLD;
    const bool has_one_buffer = in_place && (!has_root(kind) || rank_ == root);
    const void* in = has_one_buffer ? MPI_IN_PLACE : input.data;
    switch (kind) {
      case CollectiveKind::allreduce:
        MPI_Allreduce(in, output.data, n, type, mpi_op(input.type, options.op), world);
        break;
      case CollectiveKind::broadcast:
        MPI_Bcast(output.data, n, type, root, world);
        break;
      case CollectiveKind::reduce:
        MPI_Reduce(in, output.data, n, type, mpi_op(input.type, options.op), root, world);
        break;
      case CollectiveKind::allgather:
        MPI_Allgather(in, n, type, output.data, n, type, world);
        break;
      case CollectiveKind::reducescatter:
        MPI_Reduce_scatter_block(in, output.data, n, type, mpi_op(input.type, options.op), world);
        break;
      case CollectiveKind::alltoall:
        MPI_Alltoall(in, n, type, output.data, n, type, world);
        break;
      case CollectiveKind::gather:
        MPI_Gather(in, n, type, output.data, n, type, root, world);
        break;
      case CollectiveKind::scatter:
        MPI_Scatter(input.data, n, type, has_one_buffer ? MPI_IN_PLACE : output.data, n, type, root,
                    world);
        break;
      case CollectiveKind::custom:
        throw UsageError("MPI has no such collective");
    }
  }

  void call_p2p(const P2pCall& call) override {
    if (std::max(call.input.count, call.output.count) > INT_MAX)
      throw UsageError("MPI takes fewer than 2^31 elements a buffer");
    MPI_Datatype type = mpi_type(call.input.type);
    if (call.kind == P2pKind::sendrecv) {
      const int n = static_cast<int>(call.input.count);
      MPI_Sendrecv(call.input.data, n, type, call.to, 0, call.output.data, n, type, call.from, 0,
                   MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      return;
    }
    sent_.assign(call.send_counts);
    received_.assign(call.recv_counts);
    MPI_Alltoallv(call.input.data, sent_.counts.data(), sent_.offsets.data(), type,
                  call.output.data, received_.counts.data(), received_.offsets.data(), type,
                  MPI_COMM_WORLD);
  }

 private:
  int rank_ = 0;
  int ranks_ = 0;
  MpiSegments sent_;
  MpiSegments received_;
};

}  // namespace

MpiWorld* tutti_open_mpi_world() {
  static MpiWorldImpl world;
  return &world;
}

}  // namespace tutti::cli
