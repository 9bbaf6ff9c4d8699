// Runs shuffle programs, and copies long runs.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "copy/cpu/shuffle.cc"
#include <hwy/foreach_target.h>  // Must precede highway.h.
#include <hwy/highway.h>

#include "copy/cpu/odometer.h"
#include "copy/cpu/shuffle_program.h"
#include "copy/cpu/sink-inl.h"
#include "copy/cpu/tiled_output.h"

HWY_BEFORE_NAMESPACE();
namespace tegula::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kWindow = ShuffleWindow(kVectorBytes);
constexpr int64_t kPrefetchBytes = 2048;

HWY_INLINE Vec<uint8_t> Shuffle(const std::byte* window, Vec<uint8_t> indices) {
  const Tag<uint8_t> d;
#if HWY_TARGET == HWY_AVX3_DL  // Highway 1.0.3 has no lookup across a whole vector of bytes.
  return Vec<uint8_t>{_mm512_permutexvar_epi8(indices.raw, LoadAt(d, window).raw)};
#else
  return hn::TableLookupBytes(hn::LoadDup128(d, reinterpret_cast<const uint8_t*>(window)), indices);
#endif
}

// Writes the first `bytes` of the tile at offset `tile`, and up to a vector more. `bounds` spans a
// window at least.
HWY_INLINE void ShuffleTile(const ShuffleProgram& program, const std::byte* data, Reach bounds,
                            int64_t tile, int64_t bytes, std::byte* HWY_RESTRICT to) {
  const Tag<uint8_t> d;
  const ShuffleProgram::Step* step = program.steps.data();
  const ShuffleProgram::Indices* indices = program.indices.data();
  if (tile + program.windows.begin >= bounds.begin && tile + program.windows.end <= bounds.end) {
    const std::byte* const from = data + tile;
    for (; step->to < bytes; ++step, ++indices) {
      PrefetchAt(from + step->from, kPrefetchBytes);
      StoreAt(Shuffle(from + step->from, hn::Load(d, indices->lanes)), to + step->to);
    }
    return;
  }
  // A window that would stick out of the source slides back in, and its indices make up for it.
  for (; step->to < bytes; ++step, ++indices) {
    const int64_t wanted = tile + step->from;
    const int64_t at = std::clamp(wanted, bounds.begin, bounds.end - kWindow);
    const auto slid =
        hn::Add(hn::Load(d, indices->lanes), hn::Set(d, static_cast<uint8_t>(wanted - at)));
    StoreAt(Shuffle(data + at, slid), to + step->to);
  }
}

}  // namespace

void RunShuffles(const ShuffleProgram& program, const Source& source, int64_t first, int64_t count,
                 std::byte* to, Stores stores) {
  const std::byte* data = source.data;
  Reach bounds = source.Bounds();
  std::byte padded[2 * kWindow] = {};
  if (bounds.end - bounds.begin <= kWindow) {
    std::memcpy(padded, data + bounds.begin, bounds.end - bounds.begin);
    data = padded - bounds.begin;
    bounds.end = bounds.begin + 2 * kWindow;
  }

  Sink::Stage stage;
  Sink sink(to, count, stores, stage);
  Odometer segment(source.axes, program.outer_rank, first / program.segment_bytes);
  const int64_t tile_index = first % program.segment_bytes / program.tile_bytes;
  int64_t skipped = first % program.segment_bytes % program.tile_bytes;
  int64_t tile = segment.offset() + tile_index * program.tile_stride;
  int64_t left_in_segment = program.segment_bytes - tile_index * program.tile_bytes;
  for (int64_t left = count + skipped; left > 0;) {
    const int64_t bytes = std::min({program.tile_bytes, left_in_segment, left});
    if (skipped == 0) [[likely]] {
      ShuffleTile(program, data, bounds, tile, bytes, sink.Open(bytes));
      sink.Close(bytes);
    } else {
      Sink::Stage whole;
      ShuffleTile(program, data, bounds, tile, bytes, whole.bytes);
      sink.Append(whole.bytes + skipped, bytes - skipped);
      skipped = 0;
    }
    left -= bytes;
    left_in_segment -= bytes;
    tile += program.tile_stride;
    if (left_in_segment == 0) {
      segment.Advance();
      tile = segment.offset();
      left_in_segment = program.segment_bytes;
    }
  }
  sink.Finish();
}

void CopyRuns(const Source& source, int64_t first, int64_t count, std::byte* to, Stores stores) {
  const int64_t run_bytes = source.Run() * source.element_size;
  Sink::Stage stage;
  Sink sink(to, count, stores, stage);
  Odometer run(source.axes, source.axes.rank() - (source.Run() > 1 ? 1 : 0), first / run_bytes);
  for (int64_t skipped = first % run_bytes; count > 0; skipped = 0, run.Advance()) {
    const int64_t bytes = std::min(run_bytes - skipped, count);
    sink.Append(source.data + run.offset() + skipped, bytes);
    count -= bytes;
  }
  sink.Finish();
}

void StreamTile(const std::byte* stage, int64_t stage_pitch, const ByteTile& given) {
  const ByteTile tile = given;
  for (int64_t r = 0; r < tile.rows; ++r) {
    std::byte* const row = tile.data + r * tile.pitch;
    const std::byte* const staged = stage + r * stage_pitch;
    const auto boundary = [&](int64_t at) {
      return std::min(at + BytesToBoundary(row + at, kCacheLine), tile.row_bytes);
    };
    const int64_t begin = boundary(tile.begin);
    const int64_t end = boundary(tile.end);
    const int64_t lines_end = begin + ((end - begin) & -kCacheLine);
    if (tile.begin == 0 && begin != 0) std::memcpy(row, staged, begin);
    StreamLines(staged + (begin - tile.begin), lines_end - begin, row + begin);
    if (lines_end != end)
      std::memcpy(row + lines_end, staged + (lines_end - tile.begin), end - lines_end);
  }
}

}  // namespace tegula::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tegula::cpu {

HWY_EXPORT(RunShuffles);
HWY_EXPORT(CopyRuns);
HWY_EXPORT(StreamTile);

void RunShuffles(const ShuffleProgram& program, const Source& source, int64_t first, int64_t count,
                 std::byte* to, Stores stores) {
  HWY_DYNAMIC_DISPATCH(RunShuffles)(program, source, first, count, to, stores);
}

void CopyRuns(const Source& source, int64_t first, int64_t count, std::byte* to, Stores stores) {
  HWY_DYNAMIC_DISPATCH(CopyRuns)(source, first, count, to, stores);
}

void StreamTile(const std::byte* stage, int64_t stage_pitch, const ByteTile& tile) {
  HWY_DYNAMIC_DISPATCH(StreamTile)(stage, stage_pitch, tile);
}

}  // namespace tegula::cpu
#endif
