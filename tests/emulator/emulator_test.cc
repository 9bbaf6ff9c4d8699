// The harness does what a card does, and stops a kernel that a card could run wrongly.
#include <cuda_pipeline.h>
#include <cuda_runtime.h>
#include <gmock/gmock.h>

#include <set>
#include <vector>

#include "runtime/cuda/ptx.cuh"
#include "runtime/cuda/warp.cuh"

namespace tegula::emulator {
namespace {

using cuda::kAllLanes;
using ::testing::Each;

TEST(Emulator, RunsEveryThreadOfEveryBlockOnce) {
  std::vector<int> runs(12 * 70);
  RunGrid(12, 70, 0, [&] { ++runs[cuda::ThreadInGrid()]; });
  EXPECT_THAT(runs, Each(1));
}

TEST(Emulator, VariesTheOrderOfBlocksAndThreads) {
  std::set<std::vector<int64_t>> orders;
  for (int round = 0; round < 8; ++round) {
    std::vector<int64_t> order;
    RunGrid(5, 64, 0, [&] { order.push_back(cuda::ThreadInGrid()); });
    orders.insert(order);
  }
  EXPECT_EQ(orders.size(), 8);
}

TEST(Emulator, ShufflesWithinEachGroupOfLanes) {
  RunGrid(1, 64, 0, [] {
    const auto t = static_cast<int>(threadIdx.x);
    EXPECT_EQ(__shfl_sync(kAllLanes, t, 11, 8), t / 8 * 8 + 3);
    EXPECT_EQ(__shfl_up_sync(kAllLanes, t, 3, 16), t % 16 < 3 ? t : t - 3);
    EXPECT_EQ(__shfl_down_sync(kAllLanes, t, 5), t % 32 > 26 ? t : t + 5);
    EXPECT_EQ(__shfl_xor_sync(kAllLanes, t * 0.5, 6), (t ^ 6) * 0.5);
  });
}

TEST(Emulator, VotesAndReducesOverTheLanesOfTheMask) {
  RunGrid(1, 32, 0, [] {
    const int lane = cuda::Lane();
    const unsigned half = lane < 16 ? 0xFFFF : 0xFFFF'0000;
    EXPECT_EQ(__ballot_sync(half, lane % 2), half & 0xAAAA'AAAA);
    EXPECT_EQ(__reduce_add_sync(half, lane), lane < 16 ? 120 : 376);
    EXPECT_EQ(__reduce_min_sync(kAllLanes, lane - 4), -4);
    EXPECT_EQ(__reduce_max_sync(kAllLanes, static_cast<unsigned>(lane - 4)), ~0U);
    EXPECT_EQ(__match_any_sync(kAllLanes, lane / 4), 0xFU << lane / 4 * 4);
  });
}

TEST(Emulator, ScansABlockThroughSharedMemory) {
  RunGrid(2, 1024, 0, [] {
    const int64_t t = threadIdx.x;
    const cuda::Scan<int64_t> scan = cuda::BlockScan(t);
    EXPECT_EQ(scan.before, t * (t - 1) / 2);
    EXPECT_EQ(scan.total, 1024 * 1023 / 2);
    EXPECT_EQ(__syncthreads_count(t % 4 == 0), 256);
  });
}

TEST(Emulator, ShowsAMissingBarrierAsAWrongResult) {
  for (const bool barrier : {true, false}) {
    int wrong = 0;
    RunGrid(1, 64, 64 * sizeof(unsigned), [&] {
      auto* const shared = cuda::DynamicShared<unsigned>();
      shared[threadIdx.x] = threadIdx.x;
      barrier ? __syncthreads() : __syncwarp();
      wrong += shared[63 - threadIdx.x] != 63 - threadIdx.x;
    });
    EXPECT_EQ(wrong, barrier ? 0 : 32);
  }
}

TEST(Emulator, LandsAnAsynchronousCopyOnlyWhenItIsAwaited) {
  RunGrid(1, 1, 0, [] {
    const int from[2] = {1, 2};
    int to[2] = {};
    for (int i = 0; i < 2; ++i) {
      __pipeline_memcpy_async(&to[i], &from[i], sizeof(int));
      __pipeline_commit();
    }
    __pipeline_wait_prior(1);
    EXPECT_THAT(to, ::testing::ElementsAre(1, 0));
  });
}

TEST(EmulatorDeathTest, AbortsWhenALaneOfTheMaskHasReturned) {
  const auto kernel = [] {
    if (threadIdx.x != 7) __syncwarp();
  };
  EXPECT_DEATH(RunGrid(1, 32, 0, kernel), "deadlock");
}

TEST(EmulatorDeathTest, AbortsWhenAWarpIsSplitBetweenABarrierAndAVote) {
  const auto kernel = [] { threadIdx.x < 9 ? __syncthreads_or(1) : __any_sync(kAllLanes, 1); };
  EXPECT_DEATH(RunGrid(1, 64, 0, kernel), "deadlock");
}

TEST(EmulatorDeathTest, AbortsWhenLanesMeetInDifferentCollectives) {
  const auto kernel = [] {
    if (threadIdx.x % 2 == 0) return __shfl_sync(kAllLanes, 1, 0);
    return __shfl_sync(kAllLanes, 2, 0);
  };
  EXPECT_DEATH(RunGrid(1, 32, 0, kernel), "divergent collective");
}

TEST(EmulatorDeathTest, AbortsWhenThreadsMeetAtDifferentBarriers) {
  const auto kernel = [] {
    if (threadIdx.x < 32) return __syncthreads();
    __syncthreads();
  };
  EXPECT_DEATH(RunGrid(1, 64, 0, kernel), "divergent barrier");
}

TEST(EmulatorDeathTest, AbortsWhenAThreadSpinsForever) {
  const auto kernel = [] {
    while (threadIdx.x == 0) __nanosleep(1);
  };
  EXPECT_DEATH(RunGrid(1, 32, 0, kernel), "spins forever");
}

#ifdef __SANITIZE_ADDRESS__
TEST(EmulatorDeathTest, LetsASanSeeAnOverrunOfSharedMemory) {
  const auto kernel = [] { cuda::DynamicShared<int>()[threadIdx.x] = 1; };
  EXPECT_DEATH(RunGrid(1, 33, 32 * sizeof(int), kernel), "heap-buffer-overflow");
}
#endif

}  // namespace
}  // namespace tegula::emulator
