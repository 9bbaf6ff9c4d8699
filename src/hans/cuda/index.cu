// The scans that the encoder and the decoder share.
#include <algorithm>

#include "core/message.h"
#include "hans/cuda/segment.cuh"

namespace tegula::hans::cuda {
namespace {

constexpr int kMaxScanThreads = 256;
constexpr int kMaxChainParts = 64;
constexpr int kChainPartSegments = 8;

// A block for each slot of each core.
__global__ void __launch_bounds__(kMaxScanThreads) ScanSums(const Work work) {
  int32_t* const sums = SumsOf(work, Block() / kSlots, Block() % kSlots);
  int32_t before = 0;
  for (int first = 0; first <= work.segments; first += static_cast<int>(blockDim.x)) {
    const int index = first + Thread();
    const auto scan = tegula::cuda::BlockScan(index < work.segments ? sums[index] : 0);
    if (index <= work.segments) sums[index] = before + scan.before;
    before += scan.total;
  }
}

// A warp for each segment, with two slots to a lane.
__global__ void PlaceRows(const Work work) {
  __shared__ __align__(16) uint8_t widths[kMaxSegmentTiles * kSlots];
  const Segment segment(work, Block());
  const auto* const stored = reinterpret_cast<uint4*>(work.scratch.widths + segment.entry * kSlots);
  for (int i = Lane(); i < segment.tiles * kSlots / 16; i += kWarpSize) {
    reinterpret_cast<uint4*>(widths)[i] = stored[i];
  }
  const int low_sum = segment.SumBefore(work, Lane());
  const int high_sum = segment.SumBefore(work, Lane() + kWarpSize);
  int row = segment.index * work.segment_tiles +
            tegula::cuda::WarpSum(FlushesAfterSum(low_sum) + FlushesAfterSum(high_sum));
  uint8_t bits[2] = {static_cast<uint8_t>(BitsAfterSum(low_sum)),
                     static_cast<uint8_t>(BitsAfterSum(high_sum))};
  __syncwarp();
  for (int tile = 0; tile < segment.tiles; ++tile) {
    uint64_t flushes = 0;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const uint8_t width = widths[tile * kSlots + half * kWarpSize + Lane()];
      flushes |= uint64_t{__ballot_sync(kAllLanes, Flushes(bits[half], width))} << half * kWarpSize;
      bits[half] = BitsAfter(bits[half], width);
    }
    const int end = row + __popcll(flushes) + 1;
    if (Lane() == 0) work.scratch.rows[segment.entry + tile] = {flushes, row, end};
    row = end;
  }
}

// What a run of segments does to a slot: it keeps some positions, and sets the others.
struct Carry {
  Lanes lanes;
  int kept;

  __device__ Lanes Applied(const Lanes& state) const {
    return MapPairs([&](uint32_t old, uint32_t own) { return (old & PositionsBelow(kept)) | own; },
                    state, lanes);
  }
};

// A block for each slot of each core, with a group's worth of threads for each part of the chain.
__global__ void __launch_bounds__(kMaxChainParts* kGroupOctets)
    Chain(const Work work, const Direction direction) {
  __shared__ Carry of_part[kMaxChainParts][kGroupOctets];
  if (work.scratch.report->suspect != 0) return;
  const int core = Block() / kSlots;
  const int slot = Block() % kSlots;
  const int thread_in_tile = slot * kGroupOctets + OctetInGroup();
  const int segments =
      (work.layout.streams[core].Tiles() + work.segment_tiles - 1) / work.segment_tiles;
  const int part = Thread() / kGroupOctets;
  const int parts = static_cast<int>(blockDim.x) / kGroupOctets;
  const int begin = segments * part / parts;
  const int end = segments * (part + 1) / parts;

  const auto number = [&](int step) {
    return core * work.segments + (direction == Direction::kForward ? step : segments - 1 - step);
  };
  const auto lanes = [&](int step) -> Lanes& {
    return work.scratch.carries[number(step) * kTileThreads + thread_in_tile];
  };
  const auto carry = [&](int step) {
    return Carry{lanes(step), work.scratch.kept[number(step) * kSlots + slot]};
  };

  Carry whole{{}, kWordBits};
#pragma unroll 4
  for (int step = begin; step < end; ++step) {
    const Carry next = carry(step);
    whole = {next.Applied(whole.lanes), min(whole.kept, next.kept)};
  }
  of_part[part][OctetInGroup()] = whole;
  __syncthreads();
  if (begin == end) return;

  Lanes state{};
  if (direction == Direction::kBackward) {
    state = work.scratch.trailers[core * kTileThreads + thread_in_tile];
  }
  for (int i = 0; i < part; ++i) state = of_part[i][OctetInGroup()].Applied(state);
  for (int step = begin; step < end; ++step) {
    const Carry next = carry(step);
    lanes(step) = state;
    state = next.Applied(state);
  }
}

}  // namespace

void CheckReach(std::string_view call, const Queue& queue, std::span<const std::byte> var) {
  if (!var.empty() && !queue.CanReach(var.data())) {
    Fail(call, "var is in memory that the card cannot use; pass device or pinned host memory");
  }
}

void IndexTiles(const Queue& queue, const Work& work) {
  const auto threads = std::min<int64_t>(RoundUp(work.segments + 1, kWarpSize), kMaxScanThreads);
  queue.Launch(ScanSums, {work.layout.geometry.cores * kSlots, static_cast<int>(threads)}, work);
  queue.Launch(PlaceRows, {work.Blocks(), kWarpSize}, work);
}

void ChainCarries(const Queue& queue, const Work& work, Direction direction) {
  const auto parts = std::min<int64_t>(DivCeil(work.segments, kChainPartSegments), kMaxChainParts);
  const auto threads = static_cast<int>(RoundUp(parts * kGroupOctets, kWarpSize));
  queue.Launch(Chain, {work.layout.geometry.cores * kSlots, threads}, work, direction);
}

}  // namespace tegula::hans::cuda
