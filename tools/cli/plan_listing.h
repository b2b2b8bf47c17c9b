// Formats an execution plan as text. docs/execution-plan.md explains the notation.
#pragma once

#include <tutti/compiler/plan/execution_plan.h>

#include <string>

namespace tutti::cli {

/// Returns an empty line followed by the whole plan of one rank.
std::string list_rank(const ExecutionPlan& plan, int rank);

/// Returns the plans of all ranks. A long listing is truncated, and says how to see the rest.
std::string list_plan(const ExecutionPlan& plan);

}  // namespace tutti::cli
