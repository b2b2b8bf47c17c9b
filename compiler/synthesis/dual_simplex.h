// A small dense solver for linear programs: it minimizes a linear cost over non-negative variables.
// It uses the dual simplex method, so constraints can be added between solves, and each solve
// starts from the previous solution.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tutti::synthesis {

class DualSimplex {
 public:
  /// Creates one variable for each cost. Costs must not be negative.
  explicit DualSimplex(std::vector<double> costs);

  /// Adds the constraint that the dot product of `weights` and the variables is at least
  /// `lower_bound`.
  void add_constraint(std::span<const double> weights, double lower_bound);

  /// Returns true if it finds an optimum, and false if the constraints are infeasible or
  /// `work_budget` runs out. Subtracts the multiplications that it does from `work_budget`.
  bool solve(std::int64_t& work_budget);

  std::vector<double> values() const;

 private:
  /// A row of the tableau: a basic variable is `value` plus the dot product of `coefficients` and
  /// the nonbasic variables, which are 0.
  struct Row {
    int variable = 0;
    double value = 0;
    std::vector<double> coefficients{};
  };

  int entering_column(const Row& row) const;
  void pivot(Row& row, int column);

  Row objective_;
  std::vector<Row> rows_;
  // The variable of each column. Surplus variables are numbered after the caller's variables.
  std::vector<int> nonbasic_;
};

}  // namespace tutti::synthesis
