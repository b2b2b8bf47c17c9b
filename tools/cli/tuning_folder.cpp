#include <tutti/compiler/schedule_file.h>
#include <tutti/dsl/support/files.h>
#include <tutti/dsl/support/index.h>
#include <tutti/tools/cli/tuning_folder.h>

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <list>

namespace tutti::cli {

TuningFileNames::TuningFileNames(const Goal& goal, int ranks)
    : stem_(fmt::format("{}{}-{}ranks-{}-", name(goal.kind),
                        has_root(goal.kind) ? fmt::format("-root{}", goal.root) : "", ranks,
                        goal.in_place ? "inplace" : "outofplace")),
      extension_(goal.target() == Target::mscclpp ? "json" : "xml") {}

std::string TuningFileNames::of(int range) const {
  return fmt::format("{}{:02}.{}", stem_, range, extension_);
}

TuningFolder::TuningFolder(std::string path, TuningFileNames names)
    : path_(std::move(path)), names_(std::move(names)) {
  std::error_code ignored;
  is_new_ = !std::filesystem::exists(path_, ignored);
  create_folder(path_);
  const OutputFile writability_probe(path_of(0));
}

TuningFolder::~TuningFolder() {
  if (is_new_) ::rmdir(path_.c_str());
}

std::string TuningFolder::path_of(int range) const {
  return std::filesystem::path(path_) / names_.of(range);
}

void TuningFolder::write(const Tuning& tuning) const {
  std::list<OutputFile> files;
  for (const Tuning::Range& range : tuning.ranges) {
    OutputFile& file = files.emplace_back(path_of(length(files)));
    write_schedule_file(range.candidate.verified, [&](std::string_view text) { file.write(text); });
    file.close();
  }
  for (OutputFile& file : files) file.commit();

  constexpr int max_ranges = 100;
  for (int range = length(files); range < max_ranges; ++range) {
    std::error_code error;
    if (!std::filesystem::remove(path_of(range), error) && error)
      throw EnvironmentError(fmt::format("cannot remove {}, which an earlier tuning left: {}",
                                         path_of(range), error.message()));
  }
}

}  // namespace tutti::cli
