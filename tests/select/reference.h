// Selection by a stable sort of decoded numbers: the definition that every kernel must match.
#pragma once

#include <cstdint>
#include <vector>

#include "support/host_tensor.h"
#include "tegula/select.h"

namespace tegula::testing {

struct Selected {
  std::vector<uint64_t> bits;
  std::vector<int64_t> indices;

  bool operator==(const Selected&) const = default;
};

Selected ReferenceSelect(const HostTensor& input, const SelectQuery& query);

}  // namespace tegula::testing
