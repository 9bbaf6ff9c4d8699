// Selects by a mask. A warp takes 1024 elements, with no regard to rows: each lane collects 32 of
// their bits, and hands them to the lanes that store those elements, so all accesses coalesce.
#include "copy/cuda/nest.cuh"
#include "mask/backends.h"
#include "runtime/cuda/warp.cuh"

namespace tegula::cuda {
namespace {

constexpr int kLaneBits = 32;
constexpr int kWarpElements = kWarpSize * kLaneBits;

struct Side {
  bool varies = false;
  uint64_t bits = 0;  // Of a scalar. A tensor of one element has an address in `nest` instead.
  SourceNest nest;
};

struct WhereArgs {
  MaskGrid grid;
  Divisor cols;
  bool dense;  // Whether the output and the sides that vary are flat, and aligned to chunks.
  SourceNest mask;
  Side if_set;
  Side if_clear;
  TargetNest output;
};

// `count` bits, up to 32, from bit `shift` on.
__device__ uint32_t LoadBits(const std::byte* from, int64_t stride, int shift, int count) {
  if (count == kLaneBits && shift == 0 && stride == 1 &&
      reinterpret_cast<uintptr_t>(from) % 4 == 0) {
    return __ldg(reinterpret_cast<const uint32_t*>(from));
  }
  Words<> bytes;
#pragma unroll
  for (int i = 0; i < 5; ++i) {
    if (8 * i < shift + count) bytes.Fetch<1>(i, from + i * stride);
  }
  return __funnelshift_r(bytes.at[0], bytes.at[1], shift) & LowBits(count);
}

// The bits of the 32 elements from `position` on, which may span several rows.
__device__ uint32_t CollectBits(const WhereArgs& args, int64_t position) {
  int64_t row = position;
  int64_t col = args.cols.Split(row);
  uint32_t bits = 0;
  for (int have = 0; have < kLaneBits && row < args.grid.rows; ++row, col = 0) {
    const auto count = static_cast<int>(min(args.grid.cols - col, int64_t{kLaneBits - have}));
    const std::byte* const from = args.mask.At(row * args.grid.RowBytes() + (col >> 3));
    bits |= LoadBits(from, args.mask.strides[0], static_cast<int>(col & 7), count) << have;
    have += count;
  }
  return bits;
}

template <int kSize>
__device__ Words<> ConstantOf(const Side& side) {
  return Splat<kSize>(
      side.varies || side.nest.data == nullptr ? side.bits : LoadElement<kSize>(side.nest.data));
}

// The chunk that starts at `element` of the warp's.
template <int kSize>
__device__ Words<> Blend(uint32_t lane_bits, int element, const Words<>& if_set,
                         const Words<>& if_clear) {
  const uint32_t bits =
      __shfl_sync(kAllLanes, lane_bits, element / kLaneBits) >> (element % kLaneBits);
  Words<> chosen;
#pragma unroll
  for (int i = 0; i < kChunkWords; ++i) {
    const uint32_t rest = bits >> (4 * i / kSize);
    const uint32_t set = kSize == 1   ? BitsToBytes(rest) * 0xFF
                         : kSize == 2 ? ((rest & 3) * 0x8001 & 0x1'0001) * 0xFFFF
                                      : 0 - (rest & 1);
    chosen.at[i] = (if_set.at[i] & set) | (if_clear.at[i] & ~set);
  }
  return chosen;
}

template <int kSize>
__device__ int ElementOf(int round) {
  return (round * kWarpSize + Lane()) * (kChunkBytes / kSize);
}

template <int kSize>
constexpr int kRounds = kLaneBits* kSize / kChunkBytes;

// Loads go out in batches, the first ahead of the mask's, so that enough bytes are in flight.
template <int kSize>
__device__ void SelectDense(const WhereArgs& args, int64_t first) {
  constexpr int kBatch = 2;
  Words<> if_set[kBatch];
  Words<> if_clear[kBatch];
  if_set[0] = if_set[1] = ConstantOf<kSize>(args.if_set);
  if_clear[0] = if_clear[1] = ConstantOf<kSize>(args.if_clear);
  uint32_t bits = 0;
#pragma unroll
  for (int round = 0; round < kRounds<kSize>; round += kBatch) {
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int64_t offset = (first + ElementOf<kSize>(round + i)) * kSize;
      if (args.if_set.varies) if_set[i].Fetch<kChunkBytes>(0, args.if_set.nest.data + offset);
      if (args.if_clear.varies) if_clear[i].Fetch<kChunkBytes>(0, args.if_clear.nest.data + offset);
    }
    if (round == 0) bits = CollectBits(args, first + Lane() * kLaneBits);
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int element = ElementOf<kSize>(round + i);
      const Words<> chosen = Blend<kSize>(bits, element, if_set[i], if_clear[i]);
      chosen.Write<kChunkBytes>(0, args.output.data + (first + element) * kSize);
    }
  }
}

template <int kSize>
__device__ void SelectStrided(const WhereArgs& args, int64_t first) {
  const uint32_t bits = CollectBits(args, first + Lane() * kLaneBits);
  Words<> if_set = ConstantOf<kSize>(args.if_set);
  Words<> if_clear = ConstantOf<kSize>(args.if_clear);
#pragma unroll 1
  for (int round = 0; round < kRounds<kSize>; ++round) {
    const int element = ElementOf<kSize>(round);
    const int64_t position = first + element;
    const auto count =
        static_cast<int>(min(args.grid.size() - position, int64_t{kChunkBytes / kSize}));
    if (count > 0 && args.if_set.varies)
      if_set = LoadElements<kSize>(args.if_set.nest, position, count);
    if (count > 0 && args.if_clear.varies)
      if_clear = LoadElements<kSize>(args.if_clear.nest, position, count);
    const Words<> chosen = Blend<kSize>(bits, element, if_set, if_clear);
    if (count > 0) StoreElements<kSize>(args.output, position, count, chosen);
  }
}

template <int kSize>
__global__ void __launch_bounds__(kMoveBlockThreads, 5)
    Select(const __grid_constant__ WhereArgs args) {
  const int64_t size = args.grid.size();
  for (int64_t first = (ThreadInGrid() - Lane()) * kLaneBits; first < size;
       first += ThreadsInGrid() * kLaneBits) {
    if (args.dense && first + kWarpElements <= size) {
      SelectDense<kSize>(args, first);
    } else {
      SelectStrided<kSize>(args, first);
    }
  }
}

Side SideOf(const Choice& choice) {
  if (!choice.tensor) return {false, choice.bits};
  return {choice.tensor->DistinctBytes() > choice.tensor->element_size, 0,
          SourceNest(*choice.tensor)};
}

template <class Byte>
bool IsDense(const Nest<Byte>& nest, int64_t element_size) {
  return nest.rank == 1 && nest.strides[0] == element_size && ChunkOffset(nest.data) == 0;
}

}  // namespace

void RunMask(const WhereProblem& problem, const Context& context) {
  const int64_t size = problem.output.element_size;
  const MaskGrid grid = problem.grid.Merged(problem.mask.IsFlat());
  WhereArgs args{grid,
                 Divisor(grid.cols),
                 false,
                 SourceNest(problem.mask),
                 SideOf(problem.if_set),
                 SideOf(problem.if_clear),
                 TargetNest(problem.output)};
  args.dense = IsDense(args.output, size) &&
               (!args.if_set.varies || IsDense(args.if_set.nest, size)) &&
               (!args.if_clear.varies || IsDense(args.if_clear.nest, size));
  const Stream stream(problem.call, context);
  WithWidth(size, [&](auto zero) {
    stream.Launch(Select<sizeof zero>, GridFor(DivCeil(grid.size(), kLaneBits)), args);
  });
}

}  // namespace tegula::cuda
