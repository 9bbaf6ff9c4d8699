#include "files/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "core/message.h"
#include "files/descriptor.h"

namespace tegula::files {
namespace {

constexpr size_t kPipeChunkBytes = size_t{64} << 10;  // What a pipe holds on Linux.

// Fills `buffer`, or as much of it as there is input for.
std::string_view ReadChunk(int pipe, std::string& buffer, std::string_view name) {
  size_t filled = 0;
  while (filled < buffer.size()) {
    const ssize_t count = read(pipe, buffer.data() + filled, buffer.size() - filled);
    if (count < 0) FailOnErrno(name, "read");
    if (count == 0) break;
    filled += count;
  }
  return {buffer.data(), filled};
}

}  // namespace

MappedFile::MappedFile(const std::string& path, StartCheck check_start)
    : name_(path == "-" ? "standard input" : path) {
  const Descriptor file(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC),
                        name_, "open");
  if (fstat(file.get(), &status_) != 0) FailOnErrno(name_, "open");
  if (S_ISREG(status_.st_mode)) {
    Map(file.get());
  } else if (S_ISFIFO(status_.st_mode) || S_ISSOCK(status_.st_mode)) {
    MapCopyOfPipe(file.get(), check_start);
  } else if (S_ISDIR(status_.st_mode)) {
    Fail<FileError>(name_, "this is a directory; pass one of the files in it");
  } else {
    Fail<FileError>(name_, "this is a terminal or a device; pass a file or a pipe");
  }
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

bool MappedFile::IsAt(const std::string& path) const {
  struct stat other = {};
  return stat(path.c_str(), &other) == 0 && other.st_dev == status_.st_dev &&
         other.st_ino == status_.st_ino;
}

void MappedFile::Map(int descriptor) {
  const off_t size = lseek(descriptor, 0, SEEK_END);
  if (size < 0) FailOnErrno(name_, "read");
  if (size == 0) return;
  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (data == MAP_FAILED) FailOnErrno(name_, "map");
  // What is not yet cached is then read in huge pages, with an eighth of the faults. Populating the
  // mapping ahead of time was measured too, and is slower than faulting.
  madvise(data, size, MADV_HUGEPAGE);
  bytes_ = {static_cast<const char*>(data), static_cast<size_t>(size)};
}

void MappedFile::MapCopyOfPipe(int pipe, StartCheck check_start) {
  std::string buffer(kPipeChunkBytes, '\0');
  std::string_view chunk = ReadChunk(pipe, buffer, name_);
  check_start(name_, chunk);

  std::string path = std::filesystem::temp_directory_path() / "tegula-XXXXXX";
  const std::string copy_name = Concat("the copy of ", name_, " in $TMPDIR");
  const Descriptor copy(mkostemp(path.data(), O_CLOEXEC), copy_name, "create");
  unlink(path.c_str());
  for (; !chunk.empty(); chunk = ReadChunk(pipe, buffer, name_)) {
    WriteAll(copy.get(), chunk, copy_name);
  }
  Map(copy.get());
}

}  // namespace tegula::files
