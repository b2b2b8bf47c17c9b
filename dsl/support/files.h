// Files in and out, with errors that name the file and the cause.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tutti {

/// The file's bytes. Throws a UsageError if it cannot be read or is larger than `limit`.
std::string read_file(const std::string& path, std::int64_t limit);

/// The text of `file` as UTF-8 with no byte order mark. PowerShell saves UTF-16, with one.
std::string decode_text(std::string bytes, const std::string& file);

/// Makes a folder and its parents, unless they are there.
void create_folder(const std::string& path);

/// A file that appears whole, when it is committed, or not at all. A device or a pipe cannot be
/// replaced, so it is written as the bytes come.
///
/// A path that cannot be written is a UsageError; a disk that fails is an EnvironmentError.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);

  /// Ends the writing early, so that many files can wait to be committed together.
  void close();
  void commit();

 private:
  void open();
  void discard();

  std::string path_;
  std::string target_;     // `path_` with its links followed
  std::string temporary_;  // empty when there is nothing to rename or remove
  int descriptor_ = -1;
  bool opened_ = false;
};

}  // namespace tutti
