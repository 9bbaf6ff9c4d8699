// Converts layouts on CUDA. A block holds one tile in shared memory, as it lies in the plain
// matrix, so that both sides of the conversion move whole, coalesced chunks.
#include <bit>

#include "copy/cuda/nest.cuh"
#include "core/dtype.h"
#include "layout/backends.h"
#include "runtime/cuda/ptx.cuh"
#include "runtime/cuda/warp.cuh"

namespace tegula::cuda {
namespace {

constexpr int kChunksPerThread = 4;
constexpr int kTileBytes = kMoveBlockThreads * kChunksPerThread * kChunkBytes;
constexpr int64_t kMinTileWidth = 64;
constexpr int64_t kMaxTileWidth = 512;  // Leaves 32 lines, as the widest transposed strip needs.

// A line is a run of adjacent elements of the plain matrix: a row, or a column if it transposes.
struct Tiling {
  StripShape shape;
  bool transposes;
  bool aligned;  // Whether every line starts and ends on a chunk.
  int64_t lines;
  int64_t line_bytes;
  int64_t line_stride;
  int64_t tiles;
  Divisor across;
  Divisor down;

  // Base-2 logarithms of bytes: an element, a row of a strip, and a tile's line and strip.
  int element_log;
  int unit_log;
  int width_log;
  int run_log;

  int grain_offsets[kChunkBytes];  // In the tile, of the pieces of a chunk of a strip.

  __host__ __device__ int Width() const { return 1 << width_log; }
  __host__ __device__ int Height() const { return kTileBytes >> width_log; }
  __host__ __device__ int Pitch() const { return Width() + kChunkBytes; }  // Staggers the banks.

  // Where the tile holds byte `at` of its strips.
  __host__ __device__ int TileOffset(int at) const {
    const int strip = at >> run_log;
    const int row = (at & ((1 << run_log) - 1)) >> unit_log;
    const int across_strips = (strip << unit_log) + (at & ((1 << unit_log) - 1));
    return transposes ? (across_strips >> element_log) * Pitch() + (row << element_log)
                      : row * Pitch() + across_strips;
  }
};

// One tile's place in its matrix.
class Tile {
 public:
  __device__ Tile(const Tiling& tiling, int64_t index) : tiling_(tiling), matrix(index) {
    const int64_t x = tiling.across.Split(matrix) << tiling.width_log;
    const int64_t line = tiling.down.Split(matrix) * tiling.Height();
    lines = Clamp(tiling.lines - line, tiling.Height());
    width = Clamp(tiling.line_bytes - x, tiling.Width());
    plain_offset = line * tiling.line_stride + x;
    const int64_t strip = (tiling.transposes ? line << tiling.element_log : x) >> tiling.unit_log;
    const int64_t into_strip = (tiling.transposes ? x >> tiling.element_log : line)
                               << tiling.unit_log;
    strips_ = Clamp(tiling.shape.strips - strip, kTileBytes);
    run_ = Clamp(tiling.shape.StripBytes() - into_strip, kTileBytes);
    blocked_offset_ =
        (matrix * tiling.shape.strips + strip) * tiling.shape.StripBytes() + into_strip;
  }

  // For byte `at` of the tile's strips: whether the blocked tensor has it, and where.
  __device__ bool Has(int at) const { return Strip(at) < strips_ && InStrip(at) < run_; }
  __device__ int64_t BlockedOffset(int at) const {
    return blocked_offset_ + Strip(at) * tiling_.shape.StripBytes() + InStrip(at);
  }

 private:
  __device__ static int Clamp(int64_t value, int most) {
    return static_cast<int>(max(min(value, int64_t{most}), int64_t{0}));
  }
  __device__ int Strip(int at) const { return at >> tiling_.run_log; }
  __device__ int InStrip(int at) const { return at & ((1 << tiling_.run_log) - 1); }

  const Tiling& tiling_;
  int strips_;
  int run_;
  int64_t blocked_offset_;

 public:
  int64_t matrix;
  int lines;  // What the plain matrix has of the tile.
  int width;
  int64_t plain_offset;
};

// The first byte of this thread's chunk, in either order of the tile.
__device__ int ChunkStart(int i) {
  return (i * kMoveBlockThreads + static_cast<int>(threadIdx.x)) * kChunkBytes;
}

__device__ Words<> KeepBytes(Words<> words, int bytes) {
#pragma unroll
  for (int i = 0; i < kChunkWords; ++i)
    words.at[i] &= BitsToBytes(((1U << bytes) - 1) >> (4 * i)) * 0xFF;
  return words;
}

// Fills the whole tile, with zeros past the matrix. All loads go out before the first is used.
__device__ void LoadLines(const Tiling& tiling, const Tile& tile, const std::byte* from,
                          const Bounds& bounds, std::byte* shared) {
  const int x = ChunkStart(0) & (tiling.Width() - 1);
  const int bytes = max(min(tile.width - x, kChunkBytes), 0);
  const auto line = [&](int i) { return ChunkStart(i) >> tiling.width_log; };
  const auto address = [&](int i) { return from + line(i) * tiling.line_stride + x; };
  const auto exists = [&](int i) { return bytes > 0 && line(i) < tile.lines; };
  Words<> chunks[kChunksPerThread];
  if (tiling.aligned) {
#pragma unroll
    for (int i = 0; i < kChunksPerThread; ++i) {
      if (exists(i)) chunks[i].Fetch<kChunkBytes>(0, address(i));
    }
  } else {
    Words<2> around[kChunksPerThread];
#pragma unroll
    for (int i = 0; i < kChunksPerThread; ++i) {
      if (exists(i)) around[i] = LoadAround<1>(address(i), bytes, bounds);
    }
#pragma unroll
    for (int i = 0; i < kChunksPerThread; ++i) {
      if (exists(i)) chunks[i] = KeepBytes(DropBytes(around[i], ChunkOffset(address(i))), bytes);
    }
  }
#pragma unroll
  for (int i = 0; i < kChunksPerThread; ++i)
    chunks[i].Write<kChunkBytes>(0, shared + line(i) * tiling.Pitch() + x);
}

// Writes the aligned chunks within each line, then the bytes before and after them.
__device__ void StoreLines(const Tiling& tiling, const Tile& tile, const std::byte* shared,
                           std::byte* to) {
  const auto head_of = [&](int line) {
    return -ChunkOffset(to + line * tiling.line_stride) & (kChunkBytes - 1);
  };
#pragma unroll
  for (int i = 0; i < kChunksPerThread; ++i) {
    const int line = ChunkStart(i) >> tiling.width_log;
    const int x = ChunkStart(i) & (tiling.Width() - 1);
    if (line >= tile.lines) break;
    const int head = head_of(line);
    if (x + head + kChunkBytes > tile.width) continue;
    Words<2> around;
    around.Read<kChunkBytes>(0, shared + line * tiling.Pitch() + x);
    std::byte* const chunk = to + line * tiling.line_stride + x + head;
    if (head == 0) {
      around.Write<kChunkBytes>(0, chunk);
    } else {
      around.Read<kChunkBytes>(1, shared + line * tiling.Pitch() + x + kChunkBytes);
      DropBytes(around, head).Write<kChunkBytes>(0, chunk);
    }
  }
  if (tiling.aligned) return;
  for (int line = WarpInBlock(); line < tile.lines; line += kMoveBlockThreads / kWarpSize) {
    const int head = min(head_of(line), tile.width);
    const int tail = (tile.width - head) % kChunkBytes;
    const int x = Lane() < head ? Lane() : tile.width - tail + Lane() - head;
    if (x < tile.width) to[line * tiling.line_stride + x] = shared[line * tiling.Pitch() + x];
  }
}

// A grain is as much of a strip as is adjacent in the tile too, up to a chunk.
template <int kGrain>
__global__ void __launch_bounds__(kMoveBlockThreads)
    PackTiles(const __grid_constant__ Tiling tiling, const __grid_constant__ SourceNest matrices,
              Bounds bounds, std::byte* blocked) {
  auto* const shared = DynamicShared<std::byte>();
  const Tile tile(tiling, blockIdx.x);
  LoadLines(tiling, tile, matrices.At(tile.matrix) + tile.plain_offset, bounds, shared);
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kChunksPerThread; ++i) {
    if (!tile.Has(ChunkStart(i))) continue;
    const std::byte* const from = shared + tiling.TileOffset(ChunkStart(i));
    Words<> chunk;
#pragma unroll
    for (int j = 0; j < kChunkBytes / kGrain; ++j)
      chunk.Read<kGrain>(j, from + tiling.grain_offsets[j]);
    chunk.Write<kChunkBytes>(0, blocked + tile.BlockedOffset(ChunkStart(i)));
  }
}

template <int kGrain>
__global__ void __launch_bounds__(kMoveBlockThreads)
    UnpackTiles(const __grid_constant__ Tiling tiling, const std::byte* blocked, std::byte* plain) {
  auto* const shared = DynamicShared<std::byte>();
  const Tile tile(tiling, blockIdx.x);
  Words<kChunksPerThread> chunks;
#pragma unroll
  for (int i = 0; i < kChunksPerThread; ++i) {
    if (tile.Has(ChunkStart(i)))
      chunks.Fetch<kChunkBytes>(i, blocked + tile.BlockedOffset(ChunkStart(i)));
  }
#pragma unroll
  for (int i = 0; i < kChunksPerThread; ++i) {
    constexpr int kGrains = kChunkBytes / kGrain;
    std::byte* const to = shared + tiling.TileOffset(ChunkStart(i));
#pragma unroll
    for (int j = 0; j < kGrains; ++j)
      chunks.Write<kGrain>(i * kGrains + j, to + tiling.grain_offsets[j]);
  }
  __syncthreads();
  StoreLines(tiling, tile, shared,
             plain + tile.matrix * tiling.lines * tiling.line_bytes + tile.plain_offset);
}

// For strides and addresses that tiles cannot serve: a thread for each element of the strips.
struct ElementWalk {
  StripShape shape;
  Divisor c0;
  Divisor height;
  Divisor strips;
  SourceNest source;

  ElementWalk(const StripShape& shape, const Source& source)
      : shape(shape), c0(shape.c0), height(shape.height), strips(shape.strips), source(source) {}

  __host__ __device__ int64_t size() const {
    return shape.batch_size * shape.strips * shape.height * shape.c0;
  }
};

template <int kSize, bool kPacks>
__global__ void __launch_bounds__(kMoveBlockThreads)
    MoveElements(const __grid_constant__ ElementWalk walk, std::byte* output) {
  const StripShape& shape = walk.shape;
  auto* const elements = reinterpret_cast<Unsigned<kSize>*>(output);
  for (int64_t i = ThreadInGrid(); i < walk.size(); i += ThreadsInGrid()) {
    int64_t matrix = i;
    const int64_t in_unit = walk.c0.Split(matrix);
    const int64_t row = walk.height.Split(matrix);
    const int64_t col = walk.strips.Split(matrix) * shape.c0 + in_unit;
    const bool real = row < shape.rows && col < shape.cols;
    const int64_t offset = row * shape.row_stride + col * shape.col_stride;
    if constexpr (kPacks) {
      elements[i] = real ? LoadElement<kSize>(walk.source.At(matrix) + offset) : 0;
    } else if (real) {
      elements[matrix * shape.rows * shape.cols + offset / kSize] =
          LoadElement<kSize>(walk.source.At(i));
    }
  }
}

template <bool kPacks>
void LaunchElements(const Stream& stream, const ElementWalk& walk, std::byte* output) {
  WithWidth(walk.shape.element_size, [&](auto zero) {
    stream.Launch(MoveElements<sizeof zero, kPacks>, GridFor(walk.size()), walk, output);
  });
}

int Log2(int64_t value) {
  return static_cast<int>(std::bit_width(static_cast<uint64_t>(value - 1)));
}

int64_t GrainOf(const StripShape& shape) {
  return shape.Transposes() ? shape.element_size
                            : std::min<int64_t>(shape.UnitBytes(), kChunkBytes);
}

// `starts` has every bit that the address of some matrix has.
Tiling TilingOf(const StripShape& shape, uint64_t starts) {
  const int64_t size = shape.element_size;
  const bool transposes = shape.Transposes();
  const int64_t padded_lines = transposes ? shape.strips * shape.c0 : shape.height;
  const int64_t padded_bytes = transposes ? shape.height * size : shape.strips * shape.UnitBytes();
  Tiling tiling{.shape = shape,
                .transposes = transposes,
                .lines = transposes ? shape.cols : shape.rows,
                .line_bytes = (transposes ? shape.rows : shape.cols) * size,
                .line_stride = transposes ? shape.col_stride : shape.row_stride,
                .element_log = Log2(size),
                .unit_log = Log2(shape.UnitBytes()),
                .width_log = Log2(std::clamp(padded_bytes, kMinTileWidth, kMaxTileWidth))};
  tiling.aligned = (starts | tiling.line_bytes | tiling.line_stride) % kChunkBytes == 0;
  tiling.run_log = tiling.unit_log +
                   (transposes ? tiling.width_log - tiling.element_log : Log2(tiling.Height()));
  tiling.across = Divisor(DivCeil(padded_bytes, tiling.Width()));
  tiling.down = Divisor(DivCeil(padded_lines, tiling.Height()));
  tiling.tiles = shape.batch_size * tiling.across.value() * tiling.down.value();
  const auto grain = static_cast<int>(GrainOf(shape));
  for (int i = 0; i * grain < kChunkBytes; ++i)
    tiling.grain_offsets[i] = tiling.TileOffset(i * grain);
  return tiling;
}

bool CanTile(const Tiling& tiling, const std::byte* blocked) {
  const StripShape& shape = tiling.shape;
  return (shape.col_stride == shape.element_size || shape.Transposes()) &&
         ChunkOffset(blocked) == 0 && shape.StripBytes() % kChunkBytes == 0 &&
         tiling.tiles <= kMaxBlocks;
}

Grid GridOf(const Tiling& tiling) {
  return {tiling.tiles, kMoveBlockThreads, static_cast<size_t>(tiling.Height() * tiling.Pitch())};
}

}  // namespace

void RunLayout(const PackProblem& problem, const Context& context) {
  const Stream stream(problem.call, context);
  const SourceNest matrices(problem.matrices);
  uint64_t starts = ChunkOffset(matrices.data);
  for (const int64_t stride : matrices.strides) starts |= stride;
  const Tiling tiling = TilingOf(problem.shape, starts);
  if (!CanTile(tiling, problem.blocked)) {
    return LaunchElements<true>(stream, {problem.shape, problem.matrices}, problem.blocked);
  }
  const int64_t last_line = (tiling.lines - 1) * tiling.line_stride;
  const Bounds bounds{matrices.bounds.begin + std::min<int64_t>(last_line, 0),
                      matrices.bounds.end + std::max<int64_t>(last_line, 0) + tiling.line_bytes -
                          problem.shape.element_size};
  WithAccessSize(GrainOf(problem.shape), [&](auto grain) {
    stream.Launch(PackTiles<grain()>, GridOf(tiling), tiling, matrices, bounds, problem.blocked);
  });
}

void RunLayout(const UnpackProblem& problem, const Context& context) {
  const Stream stream(problem.call, context);
  const Tiling tiling = TilingOf(problem.shape, ChunkOffset(problem.plain));
  if (!CanTile(tiling, problem.blocked.data) || !problem.blocked.IsFlat()) {
    return LaunchElements<false>(stream, {problem.shape, problem.blocked}, problem.plain);
  }
  WithAccessSize(GrainOf(problem.shape), [&](auto grain) {
    stream.Launch(UnpackTiles<grain()>, GridOf(tiling), tiling, problem.blocked.data,
                  problem.plain);
  });
}

}  // namespace tegula::cuda
