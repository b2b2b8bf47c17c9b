#include <tutti/runtime/mpi.h>
#include <tutti/tools/mpi_module/mpi_world.h>

#include <climits>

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
    default:
      throw UsageError("MPI has no type " + std::string(name(type)));
  }
}

MPI_Op mpi_op(Op op) {
  if (op == Op::avg) throw UsageError("MPI has no operation avg");
  return std::array<MPI_Op, 4>{MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX}[static_cast<int>(op)];
}

class World final : public MpiWorld {
 public:
  World() {
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks_);
  }

  int rank() const override { return rank_; }
  int ranks() const override { return ranks_; }
  void finish() override { MPI_Finalize(); }

  Communicator connect(const CommunicatorOptions& options) override {
    return Communicator::from_mpi(MPI_COMM_WORLD, options);
  }

  void call(Pattern pattern, Input input, Output output, const CallOptions& options) override {
    const bool in_place = options.in_place.value_or(false);
    if (in_place ? pattern == Pattern::reducescatter : pattern == Pattern::broadcast)
      throw UsageError("MPI's " + std::string(name(pattern)) + " has no such placement");
    const Parts parts = standard_parts(pattern, ranks_);
    const std::int64_t part = spreads_from_root(pattern) ? output.count : input.count / parts.input;
    if (part > INT_MAX) throw UsageError("MPI takes fewer than 2^31 elements a part");

    const int n = static_cast<int>(part);
    const int root = options.root;
    MPI_Datatype type = mpi_type(input.type);
    MPI_Comm world = MPI_COMM_WORLD;
    const bool has_one_buffer = in_place && (!has_root(pattern) || rank_ == root);
    const void* in = has_one_buffer ? MPI_IN_PLACE : input.data;
    switch (pattern) {
      case Pattern::allreduce:
        MPI_Allreduce(in, output.data, n, type, mpi_op(options.op), world);
        break;
      case Pattern::broadcast:
        MPI_Bcast(output.data, n, type, root, world);
        break;
      case Pattern::reduce:
        MPI_Reduce(in, output.data, n, type, mpi_op(options.op), root, world);
        break;
      case Pattern::allgather:
        MPI_Allgather(in, n, type, output.data, n, type, world);
        break;
      case Pattern::reducescatter:
        MPI_Reduce_scatter_block(in, output.data, n, type, mpi_op(options.op), world);
        break;
      case Pattern::alltoall:
        MPI_Alltoall(in, n, type, output.data, n, type, world);
        break;
      case Pattern::gather:
        MPI_Gather(in, n, type, output.data, n, type, root, world);
        break;
      case Pattern::scatter:
        MPI_Scatter(input.data, n, type, has_one_buffer ? MPI_IN_PLACE : output.data, n, type, root,
                    world);
        break;
      case Pattern::custom:
        throw UsageError("MPI has no such collective");
    }
  }

 private:
  int rank_ = 0;
  int ranks_ = 0;
};

}  // namespace

MpiWorld* tutti_open_mpi_world() {
  static World world;
  return &world;
}

}  // namespace tutti::cli
