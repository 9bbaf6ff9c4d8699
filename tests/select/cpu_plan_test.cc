// The CPU planner, with no data.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "support/host_tensor.h"
#include "tegula/select.h"

namespace tegula::testing {
namespace {

using enum SelectOp;
using ::testing::ElementsAre;

class CpuPlan : public ::testing::Test {
 protected:
  void TearDown() override { SetNumThreads(threads_before_); }

  static SelectPlan Plan(const Dims& shape, const SelectQuery& query, DType dtype = DType::kF32) {
    return PlanSelect({nullptr, dtype, shape}, query);
  }

 private:
  int threads_before_ = GetNumThreads();
};

TEST_F(CpuPlan, GivesEachRegimeItsRoute) {
  EXPECT_EQ(Plan({4096, 17}, {kMedian, 1}).route, "lanes");
  EXPECT_EQ(Plan({25, 512, 512}, {kNanMedian, 0}).route, "lanes");
  EXPECT_EQ(Plan({1000, 9, 3}, {kMedian, 1}).route, "lanes");
  EXPECT_EQ(Plan({2, 17}, {kMedian, 1}).route, "row");
  EXPECT_EQ(Plan({32, 16384}, {kMedian, 1}).route, "row");
  EXPECT_EQ(Plan({1 << 20, 16}, {kMedian, 0}).route, "filter");
  EXPECT_EQ(Plan({1000, 1000}, {kMedian, kAllAxes}).route, "filter");
  EXPECT_EQ(Plan({8, 5000}, {kKthValue, 1, 1}).route, "extreme");
  EXPECT_EQ(Plan({8, 5000}, {kKthValue, 1, 5000}).route, "extreme");
}

TEST_F(CpuPlan, SharesOutManySlicesAndSplitsOneLongOne) {
  SetNumThreads(4);
  const SelectPlan many = Plan({4096, 4096}, {kMedian, 1});
  EXPECT_EQ(many.threads, 4);
  EXPECT_EQ(many.tasks_per_slice, 1);
  EXPECT_LE(many.slices_per_task, 4096 / 4);
  for (const int64_t k : {1, 12345}) {
    const SelectPlan one = Plan({1 << 24}, {kKthValue, 0, k});
    EXPECT_EQ(one.threads, 4);
    EXPECT_GE(one.tasks_per_slice, 4);
  }
  EXPECT_EQ(Plan({128, 301}, {kMedian, 1}).threads, 1);
}

TEST_F(CpuPlan, CountsPast32Bits) {
  EXPECT_EQ(Plan({int64_t{1} << 32, 8}, {kMedian, 1}).slice_count, int64_t{1} << 32);
  EXPECT_EQ(Plan({1 << 20, 1 << 20}, {kMedian, kAllAxes}).slice_length, int64_t{1} << 40);
}

TEST_F(CpuPlan, KeepsScratchUnder8MiBAThreadAndAnEighthOfTheInput) {
  Random random(1);
  const auto extent = [&](double max_bits) {
    return static_cast<int64_t>(std::exp2(std::uniform_real_distribution(0.0, max_bits)(random)));
  };
  for (int round = 0; round < 50'000; ++round) {
    const int threads = Pick(random, std::vector{1, 1, 2, 16});
    SetNumThreads(threads);
    const DType dtype = Pick(random, AllDTypes());
    const Dims shape{extent(round % 2 == 0 ? 0.5 : 10), extent(32),
                     extent(round % 3 == 0 ? 0.5 : 12)};
    ConstTensorView input(nullptr, dtype, shape);
    if (round % 5 == 0)
      input.strides = {SizeOf(dtype), SizeOf(dtype) * shape[0],
                       SizeOf(dtype) * shape[0] * shape[1]};
    const SelectPlan plan = PlanSelect(input, {kMedian, round % 7 == 0 ? OptionalAxis() : 1});
    const int64_t limit = threads * (int64_t{8} << 20) + ElementCount(shape) * SizeOf(dtype) / 8;
    ASSERT_LE(plan.workspace_bytes, limit) << NameOf(dtype) << shape << " on " << threads;
  }
}

TEST_F(CpuPlan, ListsTheRoutesThatMayBeForced) {
  const ConstTensorView input(nullptr, DType::kF32, {4, 1000});
  EXPECT_THAT(EligibleRoutes(input, {kKthValue, 1, 1}),
              ElementsAre("extreme", "lanes", "row", "filter"));
  EXPECT_THAT(EligibleRoutes(input, {kMedian, 0}), ElementsAre("lanes", "row"));
  EXPECT_EQ(PlanSelect(input, {kMedian, 1}, {.route = "filter"}).route, "filter");
}

}  // namespace
}  // namespace tegula::testing
