// What the kernels that take a block to a segment, or to a run of spilled groups, have in common.
#pragma once

#include "hans/cuda/octets.cuh"
#include "runtime/cuda/stream.h"
#include "runtime/cuda/warp.cuh"

namespace tegula::hans::cuda {

using tegula::cuda::kAllLanes;
using tegula::cuda::kWarpSize;
using tegula::cuda::Lane;
using Queue = tegula::cuda::Stream;  // A stream here is the format's.

__device__ inline int Thread() { return static_cast<int>(threadIdx.x); }
__device__ inline int Block() { return static_cast<int>(blockIdx.x); }

// In a block of kTileThreads.
__device__ inline int Slot() { return Thread() / kGroupOctets; }
__device__ inline int OctetInGroup() { return Thread() % kGroupOctets; }

__device__ inline int32_t* SumsOf(const Work& work, int core, int slot) {
  return work.scratch.sums + (core * kSlots + slot) * (work.segments + 1);
}

// Tiles count from the segment's first.
struct Segment {
  __device__ Segment(const Work& work, int number)
      : number(number), core(number / work.segments), index(number % work.segments) {
    const int first_tile = index * work.segment_tiles;
    const int left = work.layout.streams[core].groups - first_tile * kSlots;
    groups = max(0, min(left, work.segment_tiles * kSlots));
    tiles = static_cast<int>(DivCeil(groups, kSlots));
    is_last = groups == left && (groups > 0 || index == 0);
    entry = core * work.tiles + first_tile;
    first_octet = (work.layout.geometry.FirstGroup(core) + first_tile * kSlots) * kGroupOctets;
  }

  __device__ bool Has(int tile, int slot) const { return tile * kSlots + slot < groups; }

  // The index in the tensor of this thread's octet.
  __device__ uint32_t OctetAt(int tile) const {
    return first_octet + tile * kTileThreads + Thread();
  }

  __device__ int SumBefore(const Work& work, int slot) const {
    return SumsOf(work, core, slot)[index];
  }

  __device__ Lanes& Carry(const Work& work) const {
    return work.scratch.carries[number * kTileThreads + Thread()];
  }

  __device__ void StoreCarry(const Work& work, const Lanes& carry, int kept) const {
    Carry(work) = carry;
    if (OctetInGroup() == 0) work.scratch.kept[number * kSlots + Slot()] = kept;
  }

  // Once the carries are chained: what this thread's lanes hold where the segment is entered.
  __device__ Lanes Held(const Work& work, int bits) const {
    return MapPairs([&](uint32_t words) { return NewestAtBottom(words, bits); }, Carry(work));
  }

  int number;
  int core;
  int index;   // In its core.
  int groups;  // That are coded; a segment past the end of a stream has none.
  int tiles;
  bool is_last;  // Whether the trailer follows.
  int entry;     // Of its first tile, in the arrays of the scratch.
  uint32_t first_octet;
};

// A segment's part of the index, in shared memory.
struct SegmentIndex {
  // The whole block makes these two calls, which have a barrier.
  __device__ void Load(const Work& work, const Segment& segment) {
    if (Thread() < segment.tiles * kTileVectors)
      Vectors()[Thread()] = Stored(work, segment)[Thread()];
    if (Thread() < segment.tiles) rows[Thread()] = work.scratch.rows[segment.entry + Thread()];
    __syncthreads();
  }

  __device__ void StoreWidths(const Work& work, const Segment& segment) {
    __syncthreads();
    if (Thread() < segment.tiles * kTileVectors)
      Stored(work, segment)[Thread()] = Vectors()[Thread()];
    if (Thread() >= kSlots) return;
    int sum = 0;
    for (int tile = 0; tile < segment.tiles; ++tile) sum += widths[tile][Thread()];
    SumsOf(work, segment.core, Thread())[segment.index] = sum;
  }

  __device__ bool Flushes(int tile) const { return (rows[tile].flushes >> Slot() & 1) != 0; }

  // Of this thread's slot, if it flushes.
  __device__ int DataRow(int tile) const {
    return rows[tile].first + __popcll(rows[tile].flushes & ((uint64_t{1} << Slot()) - 1));
  }

  TileRows rows[kMaxSegmentTiles];
  uint8_t widths[kMaxSegmentTiles][kSlots];

 private:
  static constexpr int kTileVectors = kSlots / sizeof(uint4);
  static_assert(kMaxSegmentTiles * kTileVectors <= kTileThreads);

  __device__ uint4* Vectors() { return reinterpret_cast<uint4*>(widths); }
  __device__ static uint4* Stored(const Work& work, const Segment& segment) {
    return reinterpret_cast<uint4*>(work.scratch.widths) + segment.entry * kTileVectors;
  }
};

// The caller then needs a barrier.
__device__ inline void LoadTable(const ByteTable& from, ByteTable& to) {
  if (Thread() < kSymbols) to.entries[Thread()] = from.entries[Thread()];
}

// Spilled groups take a thread an octet, and every core has the same number of blocks.
inline int64_t SpillBlocksPerCore(const Layout& layout) {
  int64_t most = 0;
  for (int core = 0; core < layout.geometry.cores; ++core) {
    most = std::max(most, layout.SpilledGroups(core));
  }
  return DivCeil(most, kSlots);
}

struct SpilledOctet {
  __device__ explicit SpilledOctet(const Layout& layout) {
    const int core = Block() % layout.geometry.cores;
    const int octet = Block() / layout.geometry.cores * kTileThreads + Thread();
    const Stream& stream = layout.streams[core];
    exists = octet < layout.SpilledGroups(core) * kGroupOctets;
    in_tensor = (layout.geometry.FirstGroup(core) + stream.groups) * kGroupOctets + octet;
    in_var = stream.var_offset / kOctetLanes + octet;
  }

  bool exists;
  uint32_t in_tensor;
  uint32_t in_var;
};

// Throws unless kernels can use `var`.
void CheckReach(std::string_view call, const Queue& queue, std::span<const std::byte> var);

// From each segment's widths and their sums, makes the sums before it and the rows of its tiles.
void IndexTiles(const Queue& queue, const Work& work);

// Replaces each segment's carry by the state in which it is entered: forward from no bits, or
// backward from the trailers.
enum class Direction { kForward, kBackward };
void ChainCarries(const Queue& queue, const Work& work, Direction direction);

// Two ways to fill `width_rows`. The first takes the rows that look like width rows, and may be
// wrong. The second walks each stream, which is slow, and reports every fault.
void GuessWidthRows(const Queue& queue, const Work& work, const std::byte* fixed);
void WalkWidthRows(const Queue& queue, const Work& work, const std::byte* fixed);

// Reads the widths at `width_rows` and the trailers, and indexes the tiles. The report is suspect
// unless all of that makes valid streams.
void IndexStreams(const Queue& queue, const Work& work, const std::byte* fixed);

}  // namespace tegula::hans::cuda
