// Selection by a stable sort of decoded numbers: the definition that every kernel must match.
#pragma once

#include <cstdint>
#include <vector>

#include "support/host_tensor.h"
#include "tegula/quantile.h"
#include "tegula/sort.h"

namespace tegula::testing {

// The outputs in row-major order. Quantiles have no indices.
struct Selected {
  std::vector<uint64_t> bits;
  std::vector<int64_t> indices;

  bool operator==(const Selected&) const = default;
};

Selected ReferenceSelect(const HostTensor& input, const SelectQuery& query);
Selected ReferenceSelect(const HostTensor& input, const SortQuery& query);
Selected ReferenceSelect(const HostTensor& input, const QuantileQuery& query);

}  // namespace tegula::testing
