#include "files/descriptor.h"

#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "core/message.h"

namespace tegula::files {

void FailOnErrno(std::string_view name, std::string_view action) {
  Fail<FileError>(name, "cannot ", action, ": ", std::generic_category().message(errno));
}

void WriteAll(int descriptor, std::string_view bytes, std::string_view name) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0) FailOnErrno(name, "write");
    bytes.remove_prefix(written);
  }
}

Descriptor::Descriptor(int opened, std::string_view name, std::string_view action)
    : descriptor_(opened) {
  if (opened < 0) FailOnErrno(name, action);
}

Descriptor::~Descriptor() { close(descriptor_); }

}  // namespace tegula::files
