// Reads files and writes them atomically. Errors name the file and the cause.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/support/deferred_signals.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tutti {

/// Reports that `action`, such as "read", has failed with the errno `code`. Throws a UsageError if
/// the code means a bad path, and an EnvironmentError for any other code.
[[noreturn]] TUTTI_PRIVATE_API void throw_file_error(std::string_view action,
                                                     const std::string& path, int code);

/// Returns the file's contents. Throws a UsageError if the file cannot be read or has more than
/// `limit` bytes.
TUTTI_PRIVATE_API std::string read_file(const std::string& path, std::int64_t limit);

/// Returns `bytes` as UTF-8 with no byte order mark. Converts UTF-16 that starts with a byte order
/// mark, which is what PowerShell writes. Bytes with no such mark are returned unchanged and
/// unchecked. `file` is the name to use in errors.
TUTTI_PRIVATE_API std::string decode_text(std::string bytes, const std::string& file);

/// Creates a directory and any missing parents, like `mkdir -p`.
TUTTI_PRIVATE_API void create_folder(const std::string& path);

/// Writes a file atomically: the bytes go to a temporary file, which `commit` renames into place.
/// Without a commit, the destination is left untouched, and the temporary file is removed, even
/// after Ctrl-C. A device or a pipe cannot be replaced by a rename, so it is written directly.
///
/// Throws a UsageError if the path is not writable, and an EnvironmentError if the disk fails.
class TUTTI_PRIVATE_API OutputFile {
 public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);

  /// Closes the file descriptor without committing. A caller can then write many files and commit
  /// them at the end, without keeping them all open.
  void close();
  void commit();

 private:
  void open();
  void discard();

  std::string path_;
  std::string target_;                      // `path_` with symbolic links resolved
  std::string temporary_;                   // empty when there is nothing to rename or remove
  std::optional<DeferredSignals> signals_;  // set while the temporary file exists
  int descriptor_ = -1;
  bool opened_ = false;
};

}  // namespace tutti
