// The bracket route on data built to defeat its sample, so that each fallback runs.
#include <gtest/gtest.h>

#include <bit>

#include "select/check.h"
#include "select/cuda/plan.h"
#include "select/cuda/sample.h"

namespace tegula::testing {
namespace {

constexpr int64_t kLength = 40'000;

cuda::BracketPlan PlanOfRow(DType dtype, int64_t length) {
  SelectProblem problem{
      .dtype = dtype, .element_size = SizeOf(dtype), .slice_length = length, .slice_count = 1};
  problem.rule.rank = length / 2;
  problem.slice.Append({length, SizeOf(dtype), 1});
  return cuda::MakePlan(problem, "bracket").bracket;
}

// A row of `fill`, with `planted(i)` in place of the i-th element that either kind of sample reads.
template <class Planted>
HostTensor RowWithSample(DType dtype, int64_t length, std::string_view fill, Planted planted) {
  Random random(length);
  HostTensor row = HostTensor::Dense(dtype, {length});
  Fill(row, fill, random);
  const auto size = static_cast<uint32_t>(PlanOfRow(dtype, length).sample.capacity());
  for (uint32_t i = 0; i < size; ++i) {
    const int64_t run = cuda::SamplePoint(i / cuda::kHeld, std::countr_zero(size / cuda::kHeld),
                                          length / cuda::kHeld);
    row.Set(run * cuda::kHeld + i % cuda::kHeld, Encode(dtype, planted(i)));
    row.Set(cuda::SamplePoint(i, std::countr_zero(size), length), Encode(dtype, planted(i)));
  }
  return row;
}

class CudaBracket : public ::testing::TestWithParam<DType> {};

TEST_P(CudaBracket, IsExactWhenTheBracketLiesAboveTheAnswer) {
  ExpectReference(RowWithSample(GetParam(), kLength, "normal", [](int) { return 120; }), {});
}

TEST_P(CudaBracket, IsExactWhenTheBracketLiesBelowTheAnswer) {
  ExpectReference(RowWithSample(GetParam(), kLength, "normal", [](int) { return -120; }), {});
}

TEST_P(CudaBracket, IsExactWhenTheBandOverflows) {
  const auto far_apart = [](int i) { return i % 2 == 0 ? -120 : 120; };
  ExpectReference(RowWithSample(GetParam(), kLength, "normal", far_apart), {});
  ExpectReference(RowWithSample(GetParam(), kLength, "four values", far_apart), {});
}

TEST_P(CudaBracket, IsExactWhenTheSampleHidesTheNans) {
  const HostTensor row = RowWithSample(GetParam(), kLength, "30% NaN", [](int i) { return i % 7; });
  ExpectReference(row, {SelectOp::kMedian});
  ExpectReference(row, {SelectOp::kNanMedian});
}

TEST_P(CudaBracket, FindsTiesAtEitherPivot) {
  HostTensor row = HostTensor::Dense(GetParam(), {kLength});
  for (int64_t i = 0; i < kLength; ++i) row.Set(i, Encode(GetParam(), i % 2));
  for (const int64_t k : {kLength / 2, kLength / 2 + 1}) {
    ExpectReference(row, {SelectOp::kKthValue, kAllAxes, k});
  }
}

INSTANTIATE_TEST_SUITE_P(, CudaBracket,
                         ::testing::Values(DType::kI8, DType::kBF16, DType::kF32, DType::kF64),
                         [](const auto& test) { return std::string(NameOf(test.param)); });

TEST(CudaBracketTeam, SharesTheBandAndTheFallbackOfOneLongRow) {
  constexpr int64_t kLongLength = 1'300'000;
  ASSERT_GT(PlanOfRow(DType::kF32, kLongLength).team, 1);
  Random random(1);
  HostTensor row = HostTensor::Dense(DType::kF32, {kLongLength});
  Fill(row, "normal", random);
  ExpectReference(row, {});
  ExpectReference(RowWithSample(DType::kBF16, kLongLength, "sorted", [](int) { return 120; }), {});
}

}  // namespace
}  // namespace tegula::testing
