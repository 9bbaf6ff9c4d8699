// Small inputs whose answers are written out: the specification's, and faults that users of other
// libraries have met.
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "select/check.h"
#include "select/draw.h"

namespace tegula::testing {
namespace {

using enum SelectOp;

constexpr Number kNan = NAN;

void ExpectIndex(const HostTensor& row, SelectOp op, int64_t k, int64_t index) {
  ExpectSelected(row, {op, -1, k}, {{row.Get(index)}, {index}});
}

// `order` is the row's indices in sorted order.
void ExpectAll(const HostTensor& row, const std::vector<int64_t>& order, int64_t median,
               int64_t nanmedian) {
  for (int64_t k = 1; k <= std::ssize(order); ++k) ExpectIndex(row, kKthValue, k, order[k - 1]);
  ExpectIndex(row, kMedian, 0, median);
  ExpectIndex(row, kNanMedian, 0, nanmedian);
}

TEST(Select, RanksEqualElementsByPosition) {
  ExpectAll(Row(DType::kF32, {2, 1, 1, 3, 2, 1, 3, 1}), {1, 2, 5, 7, 0, 4, 3, 6}, 7, 7);
}

TEST(Select, TiesSignedZerosAndKeepsTheirSign) {
  ExpectAll(Row(DType::kF32, {-0.0, 0, 0, -0.0, 1, -1, 0, -0.0}), {5, 0, 1, 2, 3, 6, 7, 4}, 2, 2);
}

TEST(Select, RanksNansLast) {
  ExpectAll(Row(DType::kF32, {3, kNan, 1, kNan, 2, 2, -1, 0}), {6, 7, 2, 4, 5, 0, 1, 3}, 1, 2);
}

TEST(Select, TiesNansAndKeepsTheirPayload) {
  HostTensor row = HostTensor::Dense(DType::kF32, {4});
  const uint64_t bits[] = {0xFFC00000, 0x7FC00000, 0xFFC00001, 0x7FC00002};
  for (int i = 0; i < 4; ++i) row.Set(i, bits[i]);
  ExpectAll(row, {0, 1, 2, 3}, 0, 0);
}

TEST(KthValue, DoesNotTakeANegativeNanForTheMinimum) {
  std::vector<Number> numbers(1024);
  std::iota(numbers.begin(), numbers.end(), 0);
  HostTensor row = Row(DType::kF32, numbers);
  row.Set(0, 0xFFC00000);
  ExpectIndex(row, kKthValue, 1, 1);
}

TEST(Select, TreatsSubnormalsAsNumbers) {
  ExpectAll(Row(DType::kF32, {1e-40, -1e-40, 0, -2e-40, 2e-40}), {3, 1, 2, 0, 4}, 2, 2);
}

TEST(Median, PropagatesANanThatNanMedianSkips) {
  ExpectAll(Row(DType::kF32, {9, kNan, 1, 4}), {2, 3, 0, 1}, 1, 3);
  ExpectAll(Row(DType::kBF16, {3, kNan, 1, 2, 0}), {4, 2, 3, 0, 1}, 1, 2);
}

TEST(Median, AgreesWithKthValueOnAHundredEqualValues) {
  const HostTensor row = Row(DType::kF32, std::vector<Number>(100, 7));
  ExpectIndex(row, kMedian, 0, 49);
  ExpectIndex(row, kKthValue, 50, 49);
}

TEST(Median, IsTheLowerOfAnEvenCount) {
  ExpectIndex(Row(DType::kI32, {1, 2, 6, 9}), kMedian, 0, 1);
}

TEST(Median, OrdersFp8AndLargeUnsignedIntegers) {
  ExpectIndex(Row(DType::kF8E4M3, {-2, 0.5, 448, 1, 3}), kMedian, 0, 3);
  ExpectIndex(Row(DType::kU32, {4e9, 1, 3e9}), kMedian, 0, 2);
}

TEST(Median, IgnoresPaddingOutsideTheView) {
  HostTensor padded = Row(DType::kF32, {4, 1, 3, 0, 0, 0, 0});
  padded.shape = {3};
  ExpectIndex(padded, kMedian, 0, 2);
}

TEST(Select, TakesAScalarAsASliceOfOne) {
  const HostTensor scalar = HostTensor::FromNumbers(DType::kBF16, {}, {5});
  for (const OptionalAxis axis : {OptionalAxis(0), OptionalAxis(-1), OptionalAxis()}) {
    for (const bool keepdims : {false, true}) {
      ExpectSelected(scalar, {kKthValue, axis, 1}, {{0x40A0}, {0}}, keepdims);
    }
  }
}

TEST(Select, GivesEmptyOutputsWhenAnotherAxisIsEmpty) {
  ExpectSelected(HostTensor::Dense(DType::kF32, {0, 5}), {kMedian, 1}, {});
  ExpectSelected(HostTensor::Dense(DType::kF32, {5, 3, 0}), {kKthValue, 0, 5}, {}, true);
}

}  // namespace
}  // namespace tegula::testing
