// The schedule that a tuning chose for each range of sizes, and its predicted time at each size.
#pragma once

#include <tutti/tools/cli/console.h>
#include <tutti/tools/cli/tuning_folder.h>

namespace tutti::cli {

std::string to_text(const Tuning& tuning, const TuningFileNames& names);
Json to_json(const Tuning& tuning, const TuningFileNames& names);

}  // namespace tutti::cli
