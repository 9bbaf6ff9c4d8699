// A whole file as read-only memory.
#pragma once

#include <sys/stat.h>

#include <string>
#include <string_view>

namespace tegula::files {

class MappedFile {
 public:
  // Looks at the first bytes of a pipe, and throws if the rest is not worth reading.
  using StartCheck = void (*)(std::string_view name, std::string_view start);

  // Maps `path`, or standard input for "-". A pipe cannot be mapped, so it is first copied to a
  // nameless file in $TMPDIR. Throws `FileError` on anything else that is not a regular file.
  MappedFile(const std::string& path, StartCheck check_start);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  // What messages call the file.
  const std::string& name() const { return name_; }

  // Reading raises SIGBUS if another process cuts the file short meanwhile.
  std::string_view bytes() const { return bytes_; }

  // Whether `path` leads to this same file, by any name or link.
  bool IsAt(const std::string& path) const;

 private:
  void Map(int descriptor);
  void MapCopyOfPipe(int pipe, StartCheck check_start);

  std::string name_;
  struct stat status_ = {};
  std::string_view bytes_;
};

}  // namespace tegula::files
