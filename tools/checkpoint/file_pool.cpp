#include <tutti/dsl/support/files.h>
#include <tutti/dsl/support/index.h>
#include <tutti/tools/checkpoint/file_pool.h>
#include <tutti/tools/checkpoint/messages.h>

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <mutex>
#include <utility>

namespace tutti::checkpoint {

FilePool::FilePool() {
  // A conversion has two pools, and leaves half of the descriptors to the rest of the process.
  if (rlimit limit{}; ::getrlimit(RLIMIT_NOFILE, &limit) == 0)
    max_open_files_ = std::max<rlim_t>(limit.rlim_cur / 4, 1);
}

int FilePool::add_input(const std::string& path) {
  files_.push_back({.path = path, .shown_path = path});
  return length(files_) - 1;
}

int FilePool::add_output(const std::string& path, const std::string& shown_path,
                         std::int64_t bytes) {
  const int file = length(files_);
  files_.push_back({.path = path, .shown_path = shown_path, .is_output = true});
  const int descriptor = descriptor_of(file, O_CREAT | O_EXCL);
  // If space cannot be reserved, then the writes find out whether the disk is full.
  if (::fallocate(descriptor, 0, 0, bytes) != 0 &&
      (errno == ENOSPC || errno == EDQUOT || errno == EFBIG))
    throw_errno(file);
  return file;
}

std::int64_t FilePool::size(int file) {
  struct stat status{};
  if (::fstat(descriptor_of(file), &status) != 0) throw_errno(file);
  if (!S_ISREG(status.st_mode)) fail(shown_path(file), "this is not a regular file");
  return status.st_size;
}

template <class Work>
void FilePool::with_descriptor(int file, const Work& work) {
  if (const std::shared_lock lock(mutex_); files_[file].descriptor >= 0)
    return work(files_[file].descriptor);
  const std::scoped_lock lock(mutex_);
  work(descriptor_of(file));
}

void FilePool::read(int file, std::int64_t offset, std::span<char> bytes) {
  with_descriptor(file, [&](int descriptor) {
    while (!bytes.empty()) {
      const ssize_t count = ::pread(descriptor, bytes.data(), bytes.size(), offset);
      if (count == 0) fail(shown_path(file), "the file became shorter while it was being read");
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) throw_errno(file);
      bytes = bytes.subspan(count);
      offset += count;
    }
  });
}

void FilePool::write(int file, std::int64_t offset, std::span<const char> bytes) {
  with_descriptor(file, [&](int descriptor) {
    while (!bytes.empty()) {
      const ssize_t count = ::pwrite(descriptor, bytes.data(), bytes.size(), offset);
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) throw_errno(file);
      bytes = bytes.subspan(count);
      offset += count;
    }
  });
}

void FilePool::close_all() {
  while (!open_files_.empty()) close_newest();
}

void FilePool::abandon() {
  for (const int file : open_files_) ::close(std::exchange(files_[file].descriptor, -1));
  open_files_.clear();
}

int FilePool::descriptor_of(int file, int extra_flags) {
  PooledFile& pooled = files_[file];
  if (pooled.descriptor >= 0) return pooled.descriptor;
  // The files are used in a cycle, so the newest is the one that is needed again last.
  if (open_files_.size() == max_open_files_) close_newest();
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int access = pooled.is_output ? O_WRONLY : O_RDONLY | O_NONBLOCK;
  pooled.descriptor = ::open(pooled.path.c_str(), access | extra_flags | O_CLOEXEC, 0666);
  if (pooled.descriptor < 0) throw_errno(file);
  open_files_.push_back(file);
  return pooled.descriptor;
}

void FilePool::close_newest() {
  const int file = open_files_.back();
  open_files_.pop_back();
  if (::close(std::exchange(files_[file].descriptor, -1)) != 0) throw_errno(file);
}

void FilePool::throw_errno(int file) const {
  throw_file_error(files_[file].is_output ? "write" : "read", shown_path(file), errno);
}

std::vector<std::string> list_folder(const std::string& path) {
  std::error_code error;
  std::vector<std::string> names;
  for (std::filesystem::directory_iterator entry(path, error);
       !error && entry != std::filesystem::directory_iterator(); entry.increment(error))
    names.push_back(entry->path().filename());
  if (error) throw_file_error("read", path, error.value());
  std::ranges::sort(names, [](const std::string& a, const std::string& b) {
    return ::strverscmp(a.c_str(), b.c_str()) < 0;
  });
  return names;
}

}  // namespace tutti::checkpoint
