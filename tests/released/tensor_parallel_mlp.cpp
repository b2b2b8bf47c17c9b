// A tensor-parallel MLP: y = gelu(x W1) W2.
//
//   tensor_parallel_mlp [WORKERS]             Forks its workers; 2 by default.
//   mpirun -np 4 tensor_parallel_mlp --mpi    Takes them from MPI.
//
// Worker 0 alone has x. Each worker holds some columns of W1 and the same rows of W2, so its
// product is a partial sum of y.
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

float made_up(int row, int column) {
  return std::sin(static_cast<float>(row * 37 + column * column)) / 8;
}
float w1(int row, int unit) { return made_up(row + 1000, unit); }
float w2(int unit, int column) { return made_up(unit + 2000, column); }
float gelu(float value) { return value * (1 + std::erf(value / std::numbers::sqrt2_v<float>)) / 2; }

/// Adds what the hidden units of one worker give to y.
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

void work(tutti::Communicator& comm) {
  const tutti::Memory memory = comm.allocate(sizeof(float) * 2 * width * width);
  const std::span x = memory.as<float>().first(width * width);
  const std::span y = memory.as<float>().last(width * width);
  for (int i = 0; comm.rank() == 0 && i < width * width; ++i) x[i] = made_up(i / width, i % width);

  comm.broadcast(x, /*root=*/0);
  std::ranges::fill(y, 0);
  forward(x, comm.rank(), comm.ranks(), y);
  comm.allreduce(y, y);

  std::vector<float> alone(y.size());
  forward(x, 0, 1, alone);
  const auto is_close = [](float a, float b) { return std::abs(a - b) < 1e-5F; };
  if (!std::ranges::equal(y, alone, is_close)) throw tutti::ProgramError("the results differ");
  if (comm.rank() != 0) return;
  const tutti::Choice choice = comm.choice(tutti::Pattern::allreduce, y, y);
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
    work(comm);
    return MPI_Finalize();
  }
#endif
  tutti::Communicator::processes(std::stoi(argument), work);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
