// The kernels that read streams.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hans/cpu/unpack.cc"
#include <hwy/foreach_target.h>  // Must precede highway.h.
#include <hwy/highway.h>

#include "hans/cpu/edges.h"
#include "hans/cpu/lookup-inl.h"
#include "hans/cpu/slots.h"

HWY_BEFORE_NAMESPACE();
namespace tegula::hans::cpu::HWY_NAMESPACE {
namespace {

// Takes a slot's newest `width` bits: from `row` if it flushed, else from those that it holds.
// Shifts are multiplications, which also drop the held bits where they must not move up.
HWY_INLINE void PopRanks(int width, uint8_t flushed, const std::byte* row, std::byte* held,
                         GroupBytes& ranks) {
  const std::byte* const newest_from = PickAddress<const std::byte>(flushed, row, held);
  const Words shift_down = hn::Set(d16, 0x10000 >> width);
  const Words shift_up = hn::Set(d16, (flushed << kWordBits) >> width);
  TEGULA_UNROLL
  for (int i = 0; i < kGroupVectors; ++i) {
    Words newest[2];
    TEGULA_UNROLL
    for (int half = 0; half < 2; ++half) {
      const int64_t at = (2 * i + half) * kVectorBytes;
      newest[half] = LoadWords(newest_from + at);
      const Words oldest = hn::Mul(LoadWords(held + at), shift_up);
      StoreAt(hn::Or(oldest, hn::MulHigh(newest[half], shift_down)), held + at);
    }
    const Bytes low = hn::ConcatEven(d8, hn::BitCast(d8, newest[1]), hn::BitCast(d8, newest[0]));
    ranks[i] = hn::And(low, hn::Set(d8, (1 << width) - 1));
  }
}

// `row` is the tile's first.
template <int kSize>
HWY_INLINE void UnpackTile(const DecodeJob& job, const TileStep& step, Run tile,
                           const std::byte* row, std::byte* elements, SlotState& state) {
  constexpr int kMantissaBytes = kLanes * (kSize - 1);
  constexpr int kRowsAhead = 40;
  const SymbolLookup lookup(job.symbols);
  const bool stream = job.bypass_cache && CanStream(elements);
  const std::byte* const mantissa = job.mantissa + tile.first * kMantissaBytes;
  row += (step.rows - 1) * kRowBytes;
  Prefetch<kRowBytes>(row, -kRowsAhead * kRowBytes);
  for (int64_t slot = tile.groups - 1; slot >= 0; --slot) {
    row -= step.flushes[slot] * kRowBytes;
    Prefetch<kRowBytes>(row, -kRowsAhead * kRowBytes);
    Prefetch<kMantissaBytes>(mantissa, (slot - kSlots) * kMantissaBytes);
    GroupBytes symbols;
    PopRanks(step.widths[slot], step.flushes[slot], row,
             reinterpret_cast<std::byte*>(state.held[slot]), symbols);
    lookup.Of(symbols, step.widths[slot]);
    JoinGroup<kSize>(mantissa + slot * kMantissaBytes, symbols, stream,
                     elements + slot * kLanes * kSize);
  }
}

template <int kSize>
Fault UnpackTilesOf(const DecodeJob& job, Run run, bool starts_core, const std::byte* rows,
                    int64_t end, SlotState& state) {
  EdgeTile edge;
  for (int64_t index = run.Tiles() - 1; index >= 0; --index) {
    const Run tile = run.Tile(index);
    TileStep step;
    const Fault fault =
        ReadTile(rows, end, tile.groups, starts_core && index == 0, state.bits, step);
    if (fault != Fault::kNone) return fault;
    UnpackTile<kSize>(job, step, tile, rows + end * kRowBytes, edge.ToWrite(job.output, tile),
                      state);
    edge.Commit(job.output, tile);
  }
  return end == 0 ? Fault::kNone : Fault::kRows;
}

template <int kSize>
void JoinSpillOf(const DecodeJob& job, Run run, const std::byte* from) {
  constexpr int kMantissaBytes = kLanes * (kSize - 1);
  EdgeTile edge;
  for (int64_t index = 0; index < run.Tiles(); ++index) {
    const Run tile = run.Tile(index);
    const std::byte* mantissa = job.mantissa + tile.first * kMantissaBytes;
    std::byte* const elements = edge.ToWrite(job.output, tile);
    const bool stream = job.bypass_cache && CanStream(elements);
    for (int slot = 0; slot < tile.groups; ++slot, from += kLanes, mantissa += kMantissaBytes) {
      Prefetch<kMantissaBytes>(mantissa, kSlots * kMantissaBytes);
      Prefetch<kLanes>(from, kTileElements);
      GroupBytes symbols;
      TEGULA_UNROLL
      for (int i = 0; i < kGroupVectors; ++i) symbols[i] = LoadBytes(from + i * kVectorBytes);
      JoinGroup<kSize>(mantissa, symbols, stream, elements + slot * kLanes * kSize);
    }
    edge.Commit(job.output, tile);
  }
}

}  // namespace

Fault UnpackTiles(const DecodeJob& job, Run run, bool starts_core, const std::byte* rows,
                  int64_t row_count, SlotState& state) {
  const auto unpack = job.output.size == 2 ? UnpackTilesOf<2> : UnpackTilesOf<4>;
  const Fault fault = unpack(job, run, starts_core, rows, row_count, state);
  if (job.bypass_cache) hwy::FlushStream();
  return fault;
}

void JoinSpill(const DecodeJob& job, Run run, const std::byte* symbols) {
  (job.output.size == 2 ? JoinSpillOf<2> : JoinSpillOf<4>)(job, run, symbols);
  if (job.bypass_cache) hwy::FlushStream();
}

}  // namespace tegula::hans::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tegula::hans::cpu {

HWY_EXPORT(UnpackTiles);
HWY_EXPORT(JoinSpill);

Fault UnpackTiles(const DecodeJob& job, Run run, bool starts_core, const std::byte* rows,
                  int64_t row_count, SlotState& state) {
  return HWY_DYNAMIC_DISPATCH(UnpackTiles)(job, run, starts_core, rows, row_count, state);
}

void JoinSpill(const DecodeJob& job, Run run, const std::byte* symbols) {
  HWY_DYNAMIC_DISPATCH(JoinSpill)(job, run, symbols);
}

}  // namespace tegula::hans::cpu
#endif
