#include "core/workspace.h"

#include <sys/mman.h>

#include "core/message.h"

namespace tegula {
namespace {

// Faulting in small pages would take longer than the work that uses them. It is only a hint.
void AdviseHugePages(std::byte* block, size_t bytes) {
  constexpr int64_t kHugePage = 2 << 20;
  if (bytes < 2 * kHugePage) return;
  const auto address = reinterpret_cast<intptr_t>(block);
  const int64_t skipped = RoundUp(address, kHugePage) - address;
  madvise(block + skipped, (bytes - skipped) / kHugePage * kHugePage, MADV_HUGEPAGE);
}

}  // namespace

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
    AdviseHugePages(data_, bytes);
  }
}

}  // namespace tegula
