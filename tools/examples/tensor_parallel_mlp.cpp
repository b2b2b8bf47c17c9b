// A tensor-parallel MLP: y = gelu(x W1) W2.
//
//   tensor_parallel_mlp [WORKERS]             Forks its workers; 2 by default.
//   mpirun -np 4 tensor_parallel_mlp --mpi    Runs one worker per MPI process.
//
// Worker 0 creates x and broadcasts it. Each worker holds some columns of W1 and the same rows of
// W2, so its product is a partial sum of y.
#include <tutti/runtime/communicator.h>

#ifdef TUTTI_HAS_MPI
#include <tutti/runtime/mpi.h>
#endif

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numbers>

namespace {

constexpr int width = 128;  // x and y are square
constexpr int hidden = 512;

/// Returns a deterministic, arbitrary value that stands in for real data.
float fake_value(int row, int column) {
  return std::sin(static_cast<float>(row * 37 + column * column)) / 8;
}
float w1(int row, int unit) { return fake_value(row + 1000, unit); }
float w2(int unit, int column) { return fake_value(unit + 2000, column); }
float gelu(float value) { return value * (1 + std::erf(value / std::numbers::sqrt2_v<float>)) / 2; }

/// Adds the contribution of one worker's hidden units to y.
void forward(std::span<const float> x, int worker, int workers, std::span<float> y) {
  for (int unit = hidden * worker / workers; unit < hidden * (worker + 1) / workers; ++unit) {
    std::array<float, width> column{};
    std::array<float, width> row{};
    for (int i = 0; i < width; ++i) {
      column[i] = w1(i, unit);
      row[i] = w2(unit, i);
    }
    for (int sample = 0; sample < width; ++sample) {
      float sum = 0;
      for (int i = 0; i < width; ++i) sum += x[sample * width + i] * column[i];
      const float activation = gelu(sum);
      for (int i = 0; i < width; ++i) y[sample * width + i] += activation * row[i];
    }
  }
}

void run_worker(tutti::Communicator& comm) {
  const tutti::Memory memory = comm.allocate(sizeof(float) * 2 * width * width);
  const std::span x = memory.as<float>().first(width * width);
  const std::span y = memory.as<float>().last(width * width);
  for (int i = 0; comm.rank() == 0 && i < width * width; ++i)
    x[i] = fake_value(i / width, i % width);

  comm.broadcast(x, /*root=*/0);
  std::ranges::fill(y, 0);
  forward(x, comm.rank(), comm.ranks(), y);
  comm.allreduce(y, y);

  std::vector<float> reference(y.size());
  forward(x, 0, 1, reference);
  const auto is_close = [](float a, float b) { return std::abs(a - b) < 1e-5F; };
  if (!std::ranges::equal(y, reference, is_close)) throw tutti::ProgramError("the results differ");
  if (comm.rank() != 0) return;
  const tutti::AlgorithmChoice choice = comm.choice(tutti::CollectiveKind::allreduce, y, y);
  std::printf("%d workers match one\nthe allreduce was %s: %s\n", comm.ranks(),
              choice.schedule.c_str(), choice.reason.c_str());
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string argument = argc > 1 ? argv[1] : "2";
#ifdef TUTTI_HAS_MPI
  if (argument == "--mpi") {
    MPI_Init(&argc, &argv);
    tutti::Communicator comm = tutti::Communicator::from_mpi(MPI_COMM_WORLD);
    run_worker(comm);
    return MPI_Finalize();
  }
#endif
  tutti::Communicator::processes(std::stoi(argument), run_worker);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
