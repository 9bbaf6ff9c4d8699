// Converts layouts tile by tile, on the transpositions of the copy engine.
#include <hwy/cache_control.h>

#include <algorithm>
#include <cstring>

#include "copy/cpu/copy.h"
#include "copy/cpu/reader.h"
#include "copy/cpu/tasks.h"
#include "copy/cpu/tiled_output.h"
#include "core/dtype.h"
#include "layout/backends.h"

namespace tegula::cpu {
namespace {

constexpr int64_t kTileBytes = 4096;
constexpr int64_t kRunBytes = 512;
constexpr int64_t kStageBytes = 20 << 10;

// Shorter lines would leave too many cache lines to plain stores.
constexpr int64_t kMinStreamedLineBytes = 1024;

struct Range {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
};

// The output of each matrix as lines of adjacent bytes, which a kernel makes a step at a time.
// Tiles follow one another so that the input is read in order.
struct Walk {
  int64_t lines;
  int64_t line_bytes;
  int64_t step_bytes;
  int64_t line_group;  // The lines of a tile are a multiple of this.
  bool lines_first;    // Whether the next tile takes the next lines, rather than the next steps.
};

// Calls fill(matrix, lines, steps, to, pitch) for every tile, and writes what it makes.
template <class Fill>
void WriteTiles(const Walk& walk, int64_t matrices, std::byte* output, const MovePlan& plan,
                const Fill& fill) {
  const int64_t steps = DivCeil(walk.line_bytes, walk.step_bytes);
  const int64_t least_lines =
      walk.lines_first ? std::min(walk.lines, kTileBytes / kRunBytes) : walk.line_group;
  const int64_t tile_steps =
      std::min(steps, std::max(kRunBytes, kTileBytes / least_lines) / walk.step_bytes);
  const int64_t tile_lines =
      RoundUp(DivCeil(kTileBytes, tile_steps * walk.step_bytes), walk.line_group);
  const int64_t line_tiles = DivCeil(walk.lines, tile_lines);
  const int64_t step_tiles = DivCeil(steps, tile_steps);
  const int64_t inner_tiles = walk.lines_first ? line_tiles : step_tiles;

  const bool streams =
      StoresOf(plan) == Stores::kStreamed && walk.line_bytes >= kMinStreamedLineBytes;
  const bool aligned = BytesToBoundary(output, kCacheLine) == 0 &&
                       walk.line_bytes % kCacheLine == 0 &&
                       tile_steps * walk.step_bytes % kCacheLine == 0;
  const int64_t overhang = aligned ? 0 : DivCeil(kCacheLine - 1, walk.step_bytes);
  const int64_t stage_pitch = RoundUp((tile_steps + overhang) * walk.step_bytes, kCacheLine);

  ForEachRange(matrices * line_tiles * step_tiles, plan.threads, [&](int64_t begin, int64_t end) {
    alignas(kCacheLine) std::byte stage[kStageBytes];
    for (int64_t i = begin; i < end; ++i) {
      const int64_t matrix = i / (line_tiles * step_tiles);
      const int64_t outer = i % (line_tiles * step_tiles) / inner_tiles;
      const int64_t inner = i % inner_tiles;
      const int64_t line = (walk.lines_first ? inner : outer) * tile_lines;
      const int64_t step = (walk.lines_first ? outer : inner) * tile_steps;
      const Range lines{line, std::min(line + tile_lines, walk.lines)};
      const int64_t step_end = std::min(step + tile_steps, steps);
      std::byte* const to = output + (matrix * walk.lines + line) * walk.line_bytes;
      if (!streams) {
        fill(matrix, lines, Range{step, step_end}, to + step * walk.step_bytes, walk.line_bytes);
        continue;
      }
      fill(matrix, lines, Range{step, std::min(step_end + overhang, steps)}, stage, stage_pitch);
      StreamTile(stage, stage_pitch,
                 {to, walk.line_bytes, lines.size(), walk.line_bytes, step * walk.step_bytes,
                  std::min(step_end * walk.step_bytes, walk.line_bytes)});
    }
    if (streams) hwy::FlushStream();
  });
}

void CopyRows(const std::byte* from, int64_t from_pitch, int64_t rows, int64_t bytes, std::byte* to,
              int64_t to_pitch) {
  for (int64_t r = 0; bytes != 0 && r < rows; ++r)
    std::memcpy(to + r * to_pitch, from + r * from_pitch, bytes);
}

// Writes some rows of some strips, `pitch` bytes from one strip to the next.
void PackTile(const StripShape& shape, const std::byte* matrix, Range strips, Range rows,
              std::byte* to, int64_t pitch) {
  const int64_t size = shape.element_size;
  const int64_t unit = shape.UnitBytes();
  const int64_t height = std::clamp<int64_t>(shape.rows - rows.begin, 0, rows.size());
  const int64_t width =
      std::clamp<int64_t>(shape.cols - strips.begin * shape.c0, 0, strips.size() * shape.c0);
  const int64_t whole = width / shape.c0;
  for (int64_t s = height < rows.size() ? 0 : whole; s < strips.size(); ++s) {
    const int64_t filled = s < whole ? height * unit : 0;
    std::memset(to + s * pitch + filled, 0, rows.size() * unit - filled);
  }
  if (height == 0 || width == 0) return;

  const std::byte* from =
      matrix + rows.begin * shape.row_stride + strips.begin * shape.c0 * shape.col_stride;
  if (shape.col_stride == size) {
    Transpose(unit, from, shape.row_stride, height, whole, to, pitch, Prefetch::kNone);
    if (width == whole * shape.c0) return;
    return CopyRows(from + whole * unit, shape.row_stride, height, width * size - whole * unit,
                    to + whole * pitch, unit);
  }
  for (int64_t s = 0; s * shape.c0 < width; ++s) {
    const std::byte* const strip = from + s * shape.c0 * shape.col_stride;
    const int64_t cols = std::min(shape.c0, width - s * shape.c0);
    if (shape.Transposes()) {
      Transpose(size, strip, shape.col_stride, cols, height, to + s * pitch, unit, Prefetch::kNone);
      continue;
    }
    WithWidth(size, [&](auto zero) {
      for (int64_t r = 0; r < height; ++r) {
        CopyRows(strip + r * shape.row_stride, shape.col_stride, cols, sizeof zero,
                 to + s * pitch + r * unit, sizeof zero);
      }
    });
  }
}

// Some rows of some strips of a blocked matrix, `pitch` bytes from one strip to the next.
struct StripRows {
  const std::byte* data;
  int64_t pitch;
};

StripRows ReadStrips(const UnpackProblem& problem, const Reader& reader, int64_t matrix,
                     Range strips, Range rows, std::byte* stage) {
  const StripShape& shape = problem.shape;
  const int64_t first =
      ((matrix * shape.strips + strips.begin) * shape.height + rows.begin) * shape.c0;
  if (problem.blocked.IsFlat())
    return {problem.blocked.data + first * shape.element_size, shape.StripBytes()};
  const int64_t pitch = rows.size() * shape.UnitBytes();
  for (int64_t s = 0; s < strips.size(); ++s) {
    reader.Copy(first + s * shape.height * shape.c0, rows.size() * shape.c0, stage + s * pitch);
  }
  return {stage, pitch};
}

void UnpackRows(const UnpackProblem& problem, const Reader& reader, const MovePlan& plan) {
  const StripShape& shape = problem.shape;
  const int64_t unit = shape.UnitBytes();
  const int64_t row_bytes = shape.cols * shape.element_size;
  WriteTiles({shape.rows, row_bytes, unit, 1, true}, shape.batch_size, problem.plain, plan,
             [&](int64_t matrix, Range rows, Range strips, std::byte* to, int64_t pitch) {
               std::byte stage[kStageBytes];
               const StripRows from = ReadStrips(problem, reader, matrix, strips, rows, stage);
               const int64_t rest = std::min(strips.end * unit, row_bytes) % unit;
               const int64_t whole = strips.size() - (rest != 0 ? 1 : 0);
               Transpose(unit, from.data, from.pitch, whole, rows.size(), to, pitch,
                         Prefetch::kNone);
               if (rest != 0)
                 CopyRows(from.data + whole * from.pitch, unit, rows.size(), rest,
                          to + whole * unit, pitch);
             });
}

void UnpackColumns(const UnpackProblem& problem, const Reader& reader, const MovePlan& plan) {
  const StripShape& shape = problem.shape;
  const int64_t size = shape.element_size;
  WriteTiles({shape.cols, shape.rows * size, size, shape.c0, false}, shape.batch_size,
             problem.plain, plan,
             [&](int64_t matrix, Range cols, Range rows, std::byte* to, int64_t pitch) {
               std::byte stage[kStageBytes];
               const Range strips{cols.begin / shape.c0, DivCeil(cols.end, shape.c0)};
               const StripRows from = ReadStrips(problem, reader, matrix, strips, rows, stage);
               for (int64_t s = 0; s < strips.size(); ++s) {
                 Transpose(size, from.data + s * from.pitch, shape.UnitBytes(), rows.size(),
                           std::min(shape.c0, cols.size() - s * shape.c0),
                           to + s * shape.c0 * pitch, pitch, Prefetch::kNone);
               }
             });
}

}  // namespace

void RunLayout(const PackProblem& problem, const MovePlan& plan) {
  const StripShape& shape = problem.shape;
  const Walk walk{shape.strips, shape.StripBytes(), shape.UnitBytes(), 1, !shape.Transposes()};
  WriteTiles(walk, shape.batch_size, problem.blocked, plan,
             [&](int64_t matrix, Range strips, Range rows, std::byte* to, int64_t pitch) {
               PackTile(shape, problem.matrices.data + problem.matrices.axes.At(matrix).in, strips,
                        rows, to, pitch);
             });
}

void RunLayout(const UnpackProblem& problem, const MovePlan& plan) {
  const Reader reader(problem.blocked);
  (problem.shape.Transposes() ? UnpackColumns : UnpackRows)(problem, reader, plan);
}

}  // namespace tegula::cpu
