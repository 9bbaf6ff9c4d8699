// The one full read of the bracket route: counts each zone, and keeps the keys of the band.
#include "runtime/cuda/ptx.cuh"
#include "runtime/cuda/warp.cuh"

#include "select/cuda/launch.h"
#include "select/cuda/planes.cuh"

namespace tegula::cuda {

namespace {

// Which of a thread's elements lie in each zone.
struct Zones {
  Mask masks[kZoneCount];
};

// `pivots[bit * stride]` has that bit of the low pivot in x and of the high one in y.
template <class Key>
__device__ inline Zones Classify(const KeyPlanes<Key>& planes, Mask valid, const uint2* pivots,
                                 int stride) {
  Mask above_low = 0;
  Mask from_low = ~Mask{0};
  Mask above_high = 0;
  Mask from_high = ~Mask{0};
#pragma unroll
  for (int bit = 0; bit < kBits<Key>; ++bit) {
    const uint2 pivot = pivots[bit * stride];
    above_low = Exceeds(planes[bit], pivot.x, above_low);
    from_low = Exceeds(planes[bit], pivot.x, from_low);
    above_high = Exceeds(planes[bit], pivot.y, above_high);
    from_high = Exceeds(planes[bit], pivot.y, from_high);
  }
  Zones zones;
  zones.masks[kBelow] = valid & ~from_low;
  zones.masks[kLowTies] = valid & from_low & ~above_low;
  zones.masks[kBand] = valid & above_low & ~from_high;
  zones.masks[kHighTies] = valid & above_low & from_high & ~above_high;
  zones.masks[kNans] = valid & planes.nans();
  return zones;
}

// A tile's count of each zone, two to a word.
struct Tally {
  static constexpr int kWords = (kZoneCount + 1) / 2;
  unsigned words[kWords];

  __device__ unsigned operator[](int zone) const {
    return words[zone / 2] >> zone % 2 * 16 & 0xFFFF;
  }

  // Adds a thread's elements, and returns how many of the band were added before its own.
  __device__ int Add(const Zones& zones, bool shared_by_warp) {
    unsigned own[kWords] = {};
#pragma unroll
    for (int zone = 0; zone < kZoneCount; ++zone)
      own[zone / 2] += __popc(zones.masks[zone]) << zone % 2 * 16;
    static_assert(kBand == 1);
    unsigned before = 0;
    if (shared_by_warp) {
      const unsigned inclusive = WarpInclusiveSum(own[0]);
      const unsigned second = WarpSum(own[1]);
      const unsigned third = WarpSum(own[2]);
      // The last lane has the first word's sum, and the two before it take the other words.
      const int word = kWarpSize - 1 - Lane();
      if (word < kWords)
        before = atomicAdd(&words[word], word == 0 ? inclusive : word == 1 ? second : third);
      before = __shfl_sync(kAllLanes, before, kWarpSize - 1) + inclusive - own[0];
    } else {
      before = atomicAdd(&words[0], own[0]);
      AddToShared(&words[1], own[1]);
      AddToShared(&words[2], own[2]);
    }
    return static_cast<int>(before >> 16);
  }
};
static_assert(kMaxTileThreads * kHeld <= 0xFFFF);

// Each column lists its share of the band in shared memory. The odd word staggers the banks.
TEGULA_HOST_DEVICE inline int ListStride(const BlockShape& block) { return block.capacity() + 2; }

// Adds a tile's count of one zone to its slice's and records it. For the band, that reserves room.
__device__ inline void Publish(const Tally& tally, int zone, SliceState& state, TileRecord& record,
                               Counter& band_start) {
  const unsigned count = tally[zone];
  if (zone != kBelow) record.counts[zone] = static_cast<uint16_t>(count);
  const Counter before = count == 0 ? 0 : atomicAdd(&state.bracket.counts[zone], Counter{count});
  if (zone == kBand) {
    band_start = before;
    record.band_start = static_cast<uint32_t>(before);
  }
}

template <class Key, int kRun>
__global__ void __launch_bounds__(kMaxTileThreads, (kResidentThreads<Key, kRun>) / kMaxTileThreads)
    PartitionTiles(const __grid_constant__ Input input,
                   const __grid_constant__ PlaneOrder<Key> order, const BlockShape block,
                   const BracketPlan plan, const Scratch scratch) {
  constexpr int kMaxColumns = kRun == 1 ? kWarpSize : 1;
  __shared__ __align__(16) uint2 pivot_planes[kBits<Key>][kMaxColumns];
  __shared__ Tally tallies[kMaxColumns];
  __shared__ Counter band_starts[kMaxColumns];
  AdmitNextKernel();

  // Consecutive blocks follow memory: along a row, or across columns.
  const BlockSeat<kRun> seat(block);
  const auto tiles = static_cast<unsigned>(plan.tiles);
  const unsigned inner = seat.slices == 1 ? tiles : gridDim.x / tiles;
  const unsigned tile = seat.slices == 1 ? blockIdx.x % inner : blockIdx.x / inner;
  const int64_t first_slice =
      int64_t{seat.slices == 1 ? blockIdx.x / inner : blockIdx.x % inner} * seat.slices;
  const int columns =
      kRun == 1 ? static_cast<int>(min(input.slice_count - first_slice, int64_t{seat.slices})) : 1;
  const int64_t index = first_slice + min(seat.column, columns - 1);
  const Slice<Key> slice(input, index);
  const int64_t first = int64_t{tile} * block.capacity() + FirstPosition<kRun>(slice);

  // The input is ready, since the previous kernel waited for it, so this overlaps the sampling.
  Held<Key> held;
  const Mask valid = LoadStretch(slice, first, seat.deal, held);
  AwaitPreviousKernel();
  for (int bit = seat.deal.part; bit < kBits<Key>; bit += block.parts) {
    const Bracket& bracket = scratch.states[index].bracket;
    const auto plane = [&](const int64_t& pivot) {
      return SpreadBit(order.InPlanes(static_cast<Wide<Key>>(__ldcg(&pivot))), bit);
    };
    pivot_planes[bit][seat.column] = make_uint2(plane(bracket.low), plane(bracket.high));
  }
  if (seat.deal.part == 0) tallies[seat.column] = {};
  const KeyPlanes<Key> planes(held, order);
  __syncthreads();

  const Zones zones = Classify(planes, valid, &pivot_planes[0][seat.column], kMaxColumns);
  uint16_t* const lists = DynamicShared<uint16_t>();
  uint16_t* next =
      lists + seat.column * ListStride(block) + tallies[seat.column].Add(zones, seat.slices == 1);
#pragma unroll 1
  for (Mask band = zones.masks[kBand]; band != 0; band &= band - 1) {
    *next++ = static_cast<uint16_t>(seat.deal.Offset(LowestBit(band)));
  }
  __syncthreads();

  for (int i = static_cast<int>(threadIdx.x); i < columns * kZoneCount; i += block.threads()) {
    const int column = i / kZoneCount;
    Publish(tallies[column], i % kZoneCount, scratch.states[first_slice + column],
            scratch.records[(first_slice + column) * tiles + tile], band_starts[column]);
  }
  __syncthreads();

  // Now neighbouring threads take the same slice, so that their stores coalesce.
  const int column = kRun == 1 ? static_cast<int>(threadIdx.x / block.parts) : 0;
  const auto count = static_cast<int>(tallies[column][kBand]);
  if (column >= columns || band_starts[column] + count > static_cast<Counter>(plan.band_capacity))
    return;
  const Slice<Key> source = kRun == 1 ? Slice<Key>(input, first_slice + column) : slice;
  const uint16_t* const list = lists + column * ListStride(block);
  Key* const band = reinterpret_cast<Key*>(scratch.bands) +
                    (first_slice + column) * plan.band_capacity + band_starts[column];
#pragma unroll 1
  for (int i = static_cast<int>(threadIdx.x) - column * block.parts; i < count; i += block.parts) {
    band[i] = order.keys(kRun == 1 ? source.Load(first + list[i])
                                   : LoadWide(source.data() + first + list[i]));
  }
}

}  // namespace

void LaunchPartition(const Stream& stream, const Input& input, const Plan& plan,
                     const Scratch& scratch) {
  WithWidth(input.element_size, [&]<class Key>(Key) {
    const PlaneOrder<Key> order(input.dtype);

    const BlockShape& block = plan.block;
    const Grid grid{.blocks = DivCeil(input.slice_count, block.slices) * plan.bracket.tiles,
                    .threads = block.threads(),
                    .shared_bytes = block.slices * ListStride(block) * sizeof(uint16_t),
                    .early_start = true};
    stream.Launch(input.dense ? PartitionTiles<Key, kPerVector<Key>> : PartitionTiles<Key, 1>, grid,
                  input, order, block, plan.bracket, scratch);
  });
}

}  // namespace tegula::cuda
