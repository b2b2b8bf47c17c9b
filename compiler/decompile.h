// Writes a DSL program from the expressions that a schedule or an MSCCL++ plan computes.
#pragma once

#include <tutti/compiler/verify/plan/expression_table.h>
#include <tutti/dsl/program.h>

#include <vector>

namespace tutti {

/// Returns a program with exactly the hops and reductions of `outputs`, which holds the expression
/// in each output chunk of each rank. Chunks that are computed alike are spread over at most
/// `max_channels` channels, as instances would be. Errors in the program point at `where`.
Program decompile(const Collective& collective, const plan_verifier::ExpressionTable& expressions,
                  const std::vector<std::vector<int>>& outputs, int max_channels,
                  SourceLocation where);

}  // namespace tutti
