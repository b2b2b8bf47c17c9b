// Reads and writes any number of files at offsets, with a limited number of descriptors.
#pragma once

#include <cstdint>
#include <shared_mutex>
#include <span>
#include <string>
#include <vector>

namespace tutti::checkpoint {

/// Files are numbered in the order in which they are added. Errors name the file and the cause.
/// Several threads may call `read` and `write` at once.
class FilePool {
 public:
  FilePool();
  FilePool(const FilePool&) = delete;
  FilePool& operator=(const FilePool&) = delete;
  ~FilePool() { abandon(); }

  int add_input(const std::string& path);

  /// Creates a file, and reserves disk space for it. Errors call it `shown_path`.
  int add_output(const std::string& path, const std::string& shown_path, std::int64_t bytes);

  const std::string& shown_path(int file) const { return files_[file].shown_path; }
  std::int64_t size(int file);
  void read(int file, std::int64_t offset, std::span<char> bytes);
  void write(int file, std::int64_t offset, std::span<const char> bytes);

  /// Reports errors, which a network file system may delay until now.
  void close_all();
  /// Closes all files, and ignores errors.
  void abandon();

 private:
  struct PooledFile {
    std::string path;
    std::string shown_path;
    bool is_output = false;
    int descriptor = -1;
  };

  template <class Work>
  void with_descriptor(int file, const Work& work);
  int descriptor_of(int file, int extra_flags = 0);
  void close_newest();
  [[noreturn]] void throw_errno(int file) const;

  std::shared_mutex mutex_;  // Shared to use a descriptor, and exclusive to open or close one.
  std::vector<PooledFile> files_;
  std::vector<int> open_files_;
  std::size_t max_open_files_ = 1;
};

/// Returns the names in a folder, in natural order: "rank2" comes before "rank10".
std::vector<std::string> list_folder(const std::string& path);

}  // namespace tutti::checkpoint
