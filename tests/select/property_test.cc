// Seeded random calls against the reference.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "select/check.h"

namespace tegula::testing {
namespace {

// Every order of magnitude is as likely as the next.
int64_t DrawExtent(Random& random, int64_t low, int64_t high) {
  std::uniform_real_distribution<double> exponent(std::log(low), std::log(high + 1));
  return std::clamp(static_cast<int64_t>(std::exp(exponent(random))), low, high);
}

SelectQuery DrawQuery(Random& random, OptionalAxis axis, int64_t length) {
  const int64_t ranks[] = {1,
                           length,
                           Draw(random, 1, length),
                           Draw(random, 1, length),
                           std::min<int64_t>(2, length),
                           length - length / 100};
  const SelectOp ops[] = {SelectOp::kKthValue, SelectOp::kKthValue, SelectOp::kMedian,
                          SelectOp::kNanMedian};
  return {Pick(random, ops), axis, Pick(random, ranks)};
}

void CheckRandomCall(Random& random, DType dtype, const Dims& shape, OptionalAxis axis) {
  HostTensor input = Draw(random, 0, 1) == 0 ? HostTensor::Dense(dtype, shape)
                                             : HostTensor::Strided(dtype, shape, random);
  const std::string_view fill = Pick(random, kFills);
  SCOPED_TRACE(fill);
  Fill(input, fill, random);
  const int64_t length = axis ? shape[static_cast<int>(*axis)] : ElementCount(shape);
  ExpectReference(input, DrawQuery(random, axis, length), Draw(random, 0, 1) == 0);
}

class SelectProperty : public ::testing::TestWithParam<DType> {
 protected:
  Random random_{static_cast<uint64_t>(GetParam()) + 100 * GTEST_FLAG_GET(random_seed)};
};

TEST_P(SelectProperty, MatchesTheReferenceOnAnyRankAxisAndStrides) {
  for (int round = 0; round < 60 && !HasFailure(); ++round) {
    Dims shape;
    const int64_t rank = round == 0 ? kMaxRank : Draw(random_, 1, 4);
    for (int64_t room = 4000; shape.size() < rank; room /= shape[shape.size() - 1]) {
      shape.push_back(DrawExtent(random_, 1, round == 0 ? std::min<int64_t>(room, 3) : room));
    }
    const int64_t axis = Draw(random_, 0, rank);
    CheckRandomCall(random_, GetParam(), shape, axis == rank ? OptionalAxis() : axis);
  }
}

TEST_P(SelectProperty, MatchesTheReferenceOnManyShortSlices) {
  for (int round = 0; round < 14 && !HasFailure(); ++round) {
    const int64_t length = DrawExtent(random_, 1, 300);
    const int64_t count = Draw(random_, 60, 200);
    const int64_t axis = round % 2;
    CheckRandomCall(random_, GetParam(), axis == 0 ? Dims{length, count} : Dims{count, length},
                    axis);
  }
}

TEST_P(SelectProperty, MatchesTheReferenceOnLongSlices) {
  for (int round = 0; round < 6 && !HasFailure(); ++round) {
    const int64_t length = DrawExtent(random_, 2000, 150'000);
    const int64_t count = DrawExtent(random_, 1, 150'000 / length);
    const OptionalAxis axis = round % 3 == 2 ? OptionalAxis() : round % 3;
    CheckRandomCall(random_, GetParam(), axis == 0 ? Dims{length, count} : Dims{count, length},
                    axis);
  }
}

TEST_P(SelectProperty, MatchesTheReferenceOnEveryKindOfData) {
  for (const std::string_view fill : kFills) {
    SCOPED_TRACE(fill);
    for (const Dims& shape : {Dims{70, 9}, Dims{3, 700}, Dims{1, 9001}}) {
      HostTensor input = HostTensor::Dense(GetParam(), shape);
      Fill(input, fill, random_);
      ExpectReference(input, DrawQuery(random_, 1, shape[1]));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, SelectProperty, ::testing::ValuesIn(AllDTypes()),
                         [](const auto& test) { return std::string(NameOf(test.param)); });

}  // namespace
}  // namespace tegula::testing
