// Open files, and the error that the system's refusals become.
#pragma once

#include <stdexcept>
#include <string_view>

namespace tegula::files {

// A file cannot be opened, read or written. What a readable file holds is `CorruptData`'s matter.
class FileError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Throws "name: cannot action: the reason in errno".
[[noreturn]] void FailOnErrno(std::string_view name, std::string_view action);

// Writes every byte, or throws in the name of `name`.
void WriteAll(int descriptor, std::string_view bytes, std::string_view name);

// Closes a descriptor when it goes out of scope.
class Descriptor {
 public:
  // Takes what `open` or its like returned, and throws as `FailOnErrno` if that is a failure.
  Descriptor(int opened, std::string_view name, std::string_view action);
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int get() const { return descriptor_; }

 private:
  int descriptor_;
};

}  // namespace tegula::files
