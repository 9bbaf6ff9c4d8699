// Shares a decoding among threads.
#include <array>
#include <cstring>
#include <utility>

#include "hans/cpu/plan.h"
#include "hans/cpu/slots.h"
#include "runtime/cpu.h"

namespace tegula::hans::cpu {
namespace {

using tegula::cpu::ParallelFor;

Fault ReadTrailer(const std::byte* rows, const Stream& stream, SlotState& state) {
  const std::byte* const trailer = rows + stream.RowBytes();
  uint32_t bits[kSlots];
  std::memcpy(state.held, trailer, kTrailerWordBytes);
  std::memcpy(bits, trailer + kTrailerWordBytes, sizeof bits);
  for (int slot = 0; slot < kSlots; ++slot) {
    uint16_t all = 0;
    for (const uint16_t word : state.held[slot]) all |= word;
    if (!IsValidBitCount(bits[slot], slot < stream.groups) ||
        !FitsBitCount(all, static_cast<int>(bits[slot]))) {
      return Fault::kTrailer;
    }
    state.bits[slot] = bits[slot];
  }
  return Fault::kNone;
}

// Walks the width rows from the last to the first. That checks the whole stream.
Fault IndexCore(const std::byte* rows, const Stream& stream, SlotBytes bits,
                const CoreIndex& index) {
  // Where a width row lies depends on the one after it, but the tiles have much the same length.
  constexpr int64_t kRowsAhead = 128;
  int64_t end = stream.rows;
  int64_t fetched = end;
  for (int64_t tile = stream.Tiles() - 1; tile >= 0; --tile) {
    for (; fetched > std::max<int64_t>(end - kRowsAhead, 0); --fetched) {
      __builtin_prefetch(rows + fetched * kRowBytes - kRowBytes / 2);
      __builtin_prefetch(rows + fetched * kRowBytes - kRowBytes);
    }
    index.bits_after[tile] = bits;
    index.end_rows[tile] = static_cast<int32_t>(end);
    TileStep step;
    const Fault fault =
        ReadTile(rows, end, GroupsInTile(stream.groups, tile), tile == 0, bits, step);
    if (fault != Fault::kNone) return fault;
    index.widths[tile] = step.widths;
  }
  return end == 0 ? Fault::kNone : Fault::kRows;
}

// Takes `state` from the trailer's to that before tile `end`, by the few later rows that hold bits
// which were held then.
void RewindState(const std::byte* rows, const CoreIndex& index, int64_t tiles, int64_t end,
                 SlotState& state) {
  const SlotBytes bits = index.BitsBefore(end);
  SlotBytes missing = bits;  // The positions below these are still to be found.
  uint16_t found[kSlots][kLanes] = {};
  // Position 0 is never flushed.
  for (int64_t tile = end; tile < tiles && AnyBelow(kOnes, missing); ++tile) {
    const SlotBytes& positions = index.bits_after[tile];
    if (!AnyBelow(positions, missing)) continue;
    const std::byte* row = rows + index.FirstRow(tile) * kRowBytes;
    for (int slot = 0; slot < kSlots; ++slot) {
      if (!Flushed(positions[slot], index.widths[tile][slot])) continue;
      uint16_t words[kLanes];
      std::memcpy(words, std::exchange(row, row + kRowBytes), kRowBytes);
      if (positions[slot] >= missing[slot]) continue;
      for (int lane = 0; lane < kLanes; ++lane) {
        found[slot][lane] |= AtPositions(words[lane], positions[slot], missing[slot]);
      }
      missing[slot] = positions[slot];
    }
  }
  for (int slot = 0; slot < kSlots; ++slot) {
    for (int lane = 0; lane < kLanes; ++lane) {
      const uint32_t oldest = OldestAtTop(state.held[slot][lane], state.bits[slot]);
      state.held[slot][lane] =
          NewestAtBottom(found[slot][lane] | AtPositions(oldest, 0, missing[slot]), bits[slot]);
    }
  }
  state.bits = bits;
}

// Calls check(core, rows, state) with the trailer of each stream, and throws for the first fault.
template <class Check>
void CheckStreams(const std::byte* fixed, const Layout& layout, int threads, const Check& check) {
  std::array<Fault, kMaxCores> faults{};
  ParallelFor(layout.geometry.cores, threads, [&](int64_t core, int) {
    const Stream& stream = layout.streams[core];
    if (stream.bytes == 0) return;
    const std::byte* const rows = fixed + stream.offset;
    SlotState state;
    faults[core] = ReadTrailer(rows, stream, state);
    if (faults[core] == Fault::kNone) faults[core] = check(static_cast<int>(core), rows, state);
  });
  for (int core = 0; core < layout.geometry.cores; ++core) CheckFault(faults[core], core);
}

void UnpackCores(const DecodeJob& job, const std::byte* fixed, const Layout& layout, int threads) {
  CheckStreams(fixed, layout, threads, [&](int core, const std::byte* rows, SlotState& state) {
    return UnpackTiles(job, CodedRun(layout, core), true, rows, layout.streams[core].rows, state);
  });
}

void UnpackSegments(const DecodeJob& job, const std::byte* fixed, const Layout& layout,
                    const Plan& plan, const Context& context) {
  const Geometry& geometry = layout.geometry;
  const HostWorkspace workspace(kDecodeCall, context.workspace, WorkspaceBytes(geometry.groups));
  Carver carver(workspace.data());
  const Index index(carver, geometry.groups);
  CheckStreams(fixed, layout, plan.threads, [&](int core, const std::byte* rows, SlotState& state) {
    return IndexCore(rows, layout.streams[core], state.bits, index.Of(geometry, core));
  });
  ForEachSegment(plan, geometry, [&](int core, int part) {
    const Stream& stream = layout.streams[core];
    const Segment segment = Segment::Part(stream.Tiles(), part, plan.segments_per_core);
    if (segment.begin == segment.end) return;
    const CoreIndex tiles = index.Of(geometry, core);
    const std::byte* const rows = fixed + stream.offset;
    SlotState state;
    ReadTrailer(rows, stream, state);
    RewindState(rows, tiles, stream.Tiles(), segment.end, state);
    const int64_t first_row = tiles.FirstRow(segment.begin);
    UnpackTiles(job, segment.In(CodedRun(layout, core)), segment.begin == 0,
                rows + first_row * kRowBytes, tiles.FirstRow(segment.end) - first_row, state);
  });
}

}  // namespace

void Decode(const DecodeProblem& problem, const Context& context) {
  const ConstBuffers& buffers = problem.buffers;
  const Pdf pdf = buffers.pdf.first<kSymbols>();
  CheckPdfToDecode(pdf);
  Header header;
  std::memcpy(&header, buffers.fixed.data(), sizeof header);
  const Layout layout = problem.LayoutFrom(header);

  const Plan plan = MakePlan(layout.geometry, problem.output.size, context.route);
  const DecodeJob job{problem.output, SymbolsByRank(pdf), buffers.mantissa.data(),
                      plan.bypass_cache};
  if (plan.segments_per_core == 1) {
    UnpackCores(job, buffers.fixed.data(), layout, plan.threads);
  } else {
    UnpackSegments(job, buffers.fixed.data(), layout, plan, context);
  }
  ForEachSpill(plan, layout, [&](Run run, int64_t var_offset) {
    JoinSpill(job, run, buffers.var.data() + var_offset);
  });
}

}  // namespace tegula::hans::cpu
