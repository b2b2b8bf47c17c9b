// Reads and writes the JSON of an MSCCL++ plan. Neither direction verifies the plan.
#pragma once

#include <tutti/compiler/mscclpp/plan.h>

#include <string>

namespace tutti::mscclpp {

/// Throws a UsageError that names `file`, the line and the JSON path if the text is not a plan.
Plan parse_json(std::string bytes, std::string file);

/// Returns the plan with one operation on each line.
std::string to_json(const Plan& plan);

}  // namespace tutti::mscclpp
