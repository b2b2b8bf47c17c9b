// Names and writes the files of one tuning. Tunings for other collectives, rank counts, roots and
// in-place modes may share the folder. Only schedules are written there, because azure and rccl
// read every file in the folder as a schedule.
#pragma once

#include <tutti/compiler/synthesis/tune.h>

#include <string>

namespace tutti::cli {

class TuningFileNames {
 public:
  TuningFileNames(const Goal& goal, int ranks);

  /// Returns, for example, "allreduce-8ranks-inplace-03.xml".
  std::string of(int range) const;

 private:
  std::string stem_;
  std::string extension_;
};

class TuningFolder {
 public:
  /// Creates the folder, and checks that it is writable, before the slow work starts.
  TuningFolder(std::string path, TuningFileNames names);
  TuningFolder(const TuningFolder&) = delete;
  TuningFolder& operator=(const TuningFolder&) = delete;

  /// Removes a newly created folder if it is still empty, as it is after a failed tuning. Otherwise
  /// a runtime would load the empty folder without an error.
  ~TuningFolder();

  std::string path_of(int range) const;

  /// Writes one file for each range of sizes. Removes any higher-numbered files from an earlier
  /// tuning, because their ranges would overlap the new ones.
  void write(const Tuning& tuning) const;

 private:
  std::string path_;
  TuningFileNames names_;
  bool is_new_ = false;
};

}  // namespace tutti::cli
