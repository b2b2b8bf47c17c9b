// An execution plan as text for people. docs/execution-plan.md explains the notation.
#pragma once

#include <tutti/compiler/plan/execution_plan.h>

#include <string>

namespace tutti::cli {

/// The whole plan of one rank, after an empty line.
std::string list_rank(const ExecutionPlan& plan, int rank);

/// The plans of all ranks. A long listing is cut short, and says how to see the rest.
std::string list_plan(const ExecutionPlan& plan);

}  // namespace tutti::cli
