// XXH3-64 of a payload in shared memory. Spans are summed side by side, and one warp chains them.
#pragma once

#include "frame/checksum.h"
#include "frame/cuda/octets.cuh"

namespace tegula::cuda::octets {

static __device__ constexpr frame::HashKeys kHashKeys;

struct SpanSums {
  static constexpr int kSpans = frame::kBlockBytes / (frame::kSpanStripes * frame::kStripeBytes);
  static_assert(kSpans * frame::kHashLanes == kThreads);

  uint64_t of[kSpans][frame::kHashLanes];
};

__device__ inline uint64_t KeyedProduct(uint64_t word, uint64_t key) {
  const uint64_t keyed = word ^ key;
  return uint64_t{static_cast<uint32_t>(keyed)} * static_cast<uint32_t>(keyed >> 32);
}

// By the whole block. Eight threads share a span: each takes two lanes of every other stripe.
// `payload` is followed by zeros up to kMinHashedBytes.
__device__ inline void SumSpans(const uint8_t* payload, int size, SpanSums& sums) {
  using namespace frame;
  const int span = Thread() / 8;
  const int parity = Thread() / 4 % 2;
  const int lane = 2 * (Thread() % 4);
  const int stripes = StripesIn(max(size, kMinHashedBytes)) - span * kSpanStripes - parity;
  const uint64_t* const keys = kHashKeys.secret + parity + lane;
  const auto* const from =
      reinterpret_cast<const uint4*>(payload + (span * kSpanStripes + parity) * kStripeBytes);
  uint64_t even = 0;
  uint64_t odd = 0;
#pragma unroll
  for (int stripe = 0; stripe < kSpanStripes; stripe += 2) {
    if (stripe >= stripes) break;
    const uint4 v = from[stripe * (kStripeBytes / kVector) + lane / 2];
    const uint64_t first = v.x | uint64_t{v.y} << 32;
    const uint64_t second = v.z | uint64_t{v.w} << 32;
    even += KeyedProduct(first, keys[stripe]) + second;
    odd += KeyedProduct(second, keys[stripe + 1]) + first;
  }
  const uint64_t other = __shfl_xor_sync(kAllLanes, parity == 0 ? odd : even, 4);
  sums.of[span][lane + parity] = (parity == 0 ? even : odd) + other;
}

// By one warp, after a barrier.
__device__ inline uint64_t ChainSpans(const uint8_t* payload, int size, SpanSums& sums) {
  using namespace frame;
  size = max(size, kMinHashedBytes);
  if (const int lane = Lane(); lane < kHashLanes) {
    const int spans = StripesIn(size) / kSpanStripes;
    const uint64_t key = kHashKeys.secret[kSpanStripes + lane];
    uint64_t sum = kHashKeys.start[lane];
#pragma unroll 2
    for (int span = 0; span < spans; ++span) {
      sum += sums.of[span][lane];
      sum = (sum ^ sum >> kScrambleShift ^ key) * kScrambleFactor;
    }
    const auto* const last = reinterpret_cast<const uint64_t*>(payload + size - kStripeBytes);
    sums.of[0][lane] = sum + sums.of[spans][lane] + last[lane ^ 1] +
                       KeyedProduct(last[lane], kHashKeys.last_stripe[lane]);
  }
  __syncwarp();
  return FinishHash(sums.of[0], size, kHashKeys);
}

}  // namespace tegula::cuda::octets
