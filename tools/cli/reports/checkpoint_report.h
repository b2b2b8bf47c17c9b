// The report of a checkpoint's conversion, as text and as JSON.
#pragma once

#include <tutti/tools/checkpoint/convert.h>
#include <tutti/tools/cli/console.h>

namespace tutti::cli {

/// Returns the totals, such as "3 tensors of 96 bytes, as a file for each rank".
std::string summarize_conversion(const checkpoint::ConversionResult& result);

/// Returns a table of the bytes that each rank moves, and the totals.
std::string describe_conversion(const checkpoint::ConversionResult& result);

Json to_json(const checkpoint::ConversionResult& result);

}  // namespace tutti::cli
