// Counts the bits of a mask. A thread takes 32 bytes at a time.
#include <bit>

#include "copy/cuda/nest.cuh"
#include "mask/backends.h"
#include "runtime/cuda/warp.cuh"

namespace tegula::cuda {
namespace {

constexpr int kUnitChunks = 2;
constexpr int kUnitBytes = kUnitChunks * kChunkBytes;
constexpr int64_t kUnitsPerThread = 8;
constexpr int64_t kMaxPartBytes = kUnitsPerThread * kWarpSize * kUnitBytes;

using Counter = unsigned long long;  // As atomicAdd spells it.

struct CountArgs {
  int64_t rows;
  Divisor row_bytes;
  uint32_t spare_bits;  // Of a row's last byte.
  uint32_t row_ends;    // A bit for each byte of a unit that ends a row, if the first does.
  Divisor parts;        // Of a row, when rows are counted.
  int lanes;            // That share a part: a power of two.
  Counter* counts;
  SourceNest mask;
};

// The columns set in a unit from `position` on, or in as much of it as lies before `end`.
__device__ uint32_t CountUnit(const CountArgs& args, int64_t position, int64_t end) {
  const auto bytes = static_cast<int>(min(end - position, int64_t{kUnitBytes}));
  Words<kUnitChunks> words = LoadElements<1, kUnitChunks>(args.mask, position, bytes);
  if (args.spare_bits != 0 || bytes < kUnitBytes) {
    const int64_t first_end = args.row_bytes.value() - 1 - args.row_bytes.Split(position);
    const uint32_t ends = first_end < kUnitBytes ? args.row_ends << first_end : 0;
#pragma unroll
    for (int i = 0; i < words.kCount; ++i) {
      words.at[i] &= BitsToBytes(LowBits(bytes) >> (4 * i)) * 0xFF &
                     ~(BitsToBytes(ends >> (4 * i)) * args.spare_bits);
    }
  }
  uint32_t count = 0;
#pragma unroll
  for (const uint32_t word : words.at) count += __popc(word);
  return count;
}

__global__ void __launch_bounds__(kMoveBlockThreads)
    CountAll(const __grid_constant__ CountArgs args) {
  const int64_t end = args.rows * args.row_bytes.value();
  Counter count = 0;
  for (int64_t at = ThreadInGrid() * kUnitBytes; at < end; at += ThreadsInGrid() * kUnitBytes) {
    count += CountUnit(args, at, end);
  }
  const Counter total = BlockScan(count).total;
  if (threadIdx.x == 0) atomicAdd(args.counts, total);
}

__global__ void __launch_bounds__(kMoveBlockThreads)
    CountEachRow(const __grid_constant__ CountArgs args) {
  const int64_t threads = args.rows * args.parts.value() * args.lanes;
  const int lane = Lane() & (args.lanes - 1);
  for (int64_t thread = ThreadInGrid(); thread - Lane() < threads; thread += ThreadsInGrid()) {
    int64_t row = thread >> (__ffs(args.lanes) - 1);
    const int64_t part = args.parts.Split(row);
    const int64_t begin = row * args.row_bytes.value() + part * kMaxPartBytes;
    const int64_t end =
        row < args.rows ? min(begin + kMaxPartBytes, (row + 1) * args.row_bytes.value()) : 0;
    uint32_t count = 0;
    for (int64_t at = begin + lane * kUnitBytes; at < end; at += args.lanes * kUnitBytes) {
      count += CountUnit(args, at, end);
    }
    for (int step = 1; step < args.lanes; step *= 2)
      count += __shfl_xor_sync(kAllLanes, count, step);
    if (lane != 0 || row >= args.rows) continue;
    if (args.parts.value() == 1) {
      args.counts[row] = count;
    } else {
      atomicAdd(args.counts + row, Counter{count});
    }
  }
}

uint32_t RowEnds(int64_t row_bytes) {
  uint32_t ends = 0;
  for (int64_t i = 0; i < kUnitBytes; i += row_bytes) ends |= 1U << i;
  return ends;
}

}  // namespace

void RunMask(const CountProblem& problem, const Context& context) {
  const Stream stream(problem.call, context);
  const MaskGrid grid = problem.grid;
  const int64_t parts = DivCeil(grid.RowBytes(), kMaxPartBytes);
  if (!problem.per_row || parts != 1) {
    stream.Fill(problem.counts, 0, (problem.per_row ? grid.rows : 1) * sizeof(Counter));
  }
  if (grid.size() == 0) return;
  const uint64_t units = std::min<int64_t>(DivCeil(grid.RowBytes(), kUnitBytes), kWarpSize);
  const CountArgs args{grid.rows,
                       Divisor(grid.RowBytes()),
                       0xFFU ^ grid.LastByteBits(),
                       RowEnds(grid.RowBytes()),
                       Divisor(parts),
                       static_cast<int>(std::bit_ceil(units)),
                       reinterpret_cast<Counter*>(problem.counts),
                       SourceNest(problem.mask)};
  if (problem.per_row)
    return stream.Launch(CountEachRow, GridFor(grid.rows * parts * args.lanes), args);
  stream.Launch(CountAll, LoopingGridFor(DivCeil(problem.mask.size(), kUnitBytes), kUnitsPerThread),
                args);
}

}  // namespace tegula::cuda
