#include "select/reference.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tegula::testing {
namespace {

int64_t IndexIn(const std::vector<Number>& row, const SelectQuery& query) {
  std::vector<int64_t> order(row.size());
  std::iota(order.begin(), order.end(), 0);
  const auto nans =
      std::ranges::stable_partition(order, [&](int64_t i) { return !std::isnan(row[i]); });
  std::stable_sort(order.begin(), nans.begin(),
                   [&](int64_t a, int64_t b) { return row[a] < row[b]; });
  const int64_t numbers = nans.begin() - order.begin();

  if (query.op == SelectOp::kKthValue) return order[query.k - 1];
  if (query.op == SelectOp::kMedian && !nans.empty()) return nans.front();
  return numbers == 0 ? 0 : order[(numbers - 1) / 2];
}

}  // namespace

Selected ReferenceSelect(const HostTensor& input, const SelectQuery& query) {
  const int rank = input.shape.size();
  const int64_t count = ElementCount(input.shape);
  int64_t length = count;
  int64_t inner = 1;
  if (query.axis && rank > 0) {
    const auto axis = static_cast<int>((*query.axis + rank) % rank);
    length = input.shape[axis];
    for (int i = axis + 1; i < rank; ++i) inner *= input.shape[i];
  }

  Selected selected;
  std::vector<Number> row(length);
  for (int64_t slice = 0; slice < count / length; ++slice) {
    const int64_t first = slice / inner * length * inner + slice % inner;
    for (int64_t i = 0; i < length; ++i) row[i] = Decode(input.dtype, input.Get(first + i * inner));
    selected.indices.push_back(IndexIn(row, query));
    selected.bits.push_back(input.Get(first + selected.indices.back() * inner));
  }
  return selected;
}

}  // namespace tegula::testing
