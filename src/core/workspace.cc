#include "core/workspace.h"

#include "core/message.h"

namespace tegula {

void CheckWorkspace(std::string_view call, std::span<std::byte> workspace, size_t bytes) {
  if (workspace.size() < bytes) {
    Fail(call, "the workspace has ", workspace.size(), " bytes; pass ", bytes, " or more");
  }
}

HostWorkspace::HostWorkspace(std::string_view call, std::span<std::byte> given, size_t bytes)
    : data_(given.data()) {
  if (!given.empty()) {
    CheckWorkspace(call, given, bytes);
  } else if (bytes != 0) {
    owned_ = std::make_unique_for_overwrite<std::byte[]>(bytes);
    data_ = owned_.get();
  }
}

}  // namespace tegula
