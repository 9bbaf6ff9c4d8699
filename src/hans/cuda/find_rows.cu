// Finds the width rows of streams, and checks the streams.
#include "hans/cuda/segment.cuh"

namespace tegula::hans::cuda {
namespace {

constexpr int kMarkBlockWords = kMarkBlockRows / kMarkWordRows;
constexpr int kListThreads = 256;  // Each takes a word of marks.
constexpr int kListMarkBlocks = kListThreads / kMarkBlockWords;

__device__ void Suspect(const Work& work) { atomicOr(&work.scratch.report->suspect, 1); }

__device__ bool AreWidths(const Lanes& lanes) {
  const auto excess = [&](int i) { return lanes.at[i] - InBothLanes(1); };
  return ((excess(0) | excess(1) | excess(2) | excess(3)) & ~InBothLanes(kMaxWidth - 1)) == 0;
}

// A thread for each row. The last row is a width row, even if its tile is short.
__global__ void __launch_bounds__(kMarkBlockRows)
    MarkRows(const Work work, const std::byte* fixed) {
  const Stream& stream = work.layout.streams[Block() / work.mark_blocks];
  const int first_row = Block() % work.mark_blocks * kMarkBlockRows;
  if (first_row >= stream.rows) return;
  const int row = first_row + Thread();
  bool marked = row == stream.rows - 1;
  const RowReader reader(fixed, stream);
  if (row < stream.rows - 1 && AreWidths(reader.Read(row, 0))) {
    marked = true;
#pragma unroll
    for (int octet = 1; octet < kGroupOctets; ++octet) marked &= AreWidths(reader.Read(row, octet));
  }
  const uint32_t marks = __ballot_sync(kAllLanes, marked);
  if (Lane() == 0) work.scratch.marks[Block() * kMarkBlockWords + Thread() / kWarpSize] = marks;
  const int count = __syncthreads_count(marked);
  if (Thread() == 0) work.scratch.mark_counts[Block()] = count;
}

__global__ void __launch_bounds__(kListThreads)
    ListMarks(const Work work, const int blocks_per_core) {
  const int core = Block() / blocks_per_core;
  const Stream& stream = work.layout.streams[core];
  const int first_mark_block = Block() % blocks_per_core * kListMarkBlocks;
  if (first_mark_block * kMarkBlockRows >= stream.rows) return;

  int32_t earlier = 0;
  for (int i = Thread(); i < first_mark_block; i += kListThreads) {
    earlier += work.scratch.mark_counts[core * work.mark_blocks + i];
  }
  const int word = first_mark_block * kMarkBlockWords + Thread();
  uint32_t marks = 0;
  if (word * kMarkWordRows < stream.rows) {
    marks = work.scratch.marks[core * work.mark_blocks * kMarkBlockWords + word];
  }
  int tile = tegula::cuda::BlockScan(earlier).total;
  tile += tegula::cuda::BlockScan(__popc(marks)).before;
  for (; marks != 0 && tile < stream.Tiles(); marks &= marks - 1, ++tile) {
    work.scratch.width_rows[core * work.tiles + tile] = word * kMarkWordRows + __ffs(marks) - 1;
  }
}

__device__ bool IsValidTrailer(const Stream& stream, int slot, uint32_t bits, const Lanes& held) {
  return IsValidBitCount(bits, slot < stream.groups) &&
         FitsBitCount(held.at[0] | held.at[1] | held.at[2] | held.at[3], static_cast<int>(bits));
}

// For a warp, with two slots to a lane.
__device__ Fault WalkStream(const RowReader& reader, const Stream& stream, int32_t* width_rows) {
  const int slots[2] = {Lane(), Lane() + kWarpSize};
  uint8_t bits[2];
  bool valid = true;
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const uint32_t count = reader.TrailerBits(slots[i]);
    for (int octet = 0; octet < kGroupOctets; ++octet) {
      valid &= IsValidTrailer(stream, slots[i], count, reader.TrailerLanes(slots[i], octet));
    }
    bits[i] = count;
  }
  if (!__all_sync(kAllLanes, valid)) return Fault::kTrailer;

  int end = stream.rows;
  for (int tile = stream.Tiles() - 1; tile >= 0; --tile) {
    if (--end < 0) return Fault::kRows;
    if (Lane() == 0) width_rows[tile] = end;
    int flushes = 0;
    bool emptied = true;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const uint16_t width = reader.Width(end, slots[i]);
      valid &= IsValidWidth(width, slots[i] < GroupsInTile(stream.groups, tile));
      emptied &= bits[i] == width;
      flushes += Flushed(bits[i], width) ? 1 : 0;
      bits[i] = BitsBefore(bits[i], width);
    }
    if (!__all_sync(kAllLanes, valid)) return Fault::kWidth;
    if (tile == 0 && !__all_sync(kAllLanes, emptied)) return Fault::kRows;
    if (tile != 0) end -= tegula::cuda::WarpSum(flushes);
  }
  return end == 0 ? Fault::kNone : Fault::kRows;
}

__global__ void WalkStreams(const Work work, const std::byte* fixed) {
  const Stream& stream = work.layout.streams[Block()];
  if (stream.bytes == 0) return;
  const Fault fault =
      WalkStream(RowReader(fixed, stream), stream, work.scratch.width_rows + Block() * work.tiles);
  if (Lane() == 0) work.scratch.report->faults[Block()] = fault;
}

// Here a group's worth of threads takes a tile.
__global__ void __launch_bounds__(kTileThreads)
    GatherWidths(const Work work, const std::byte* fixed) {
  static_assert(kMaxSegmentTiles * kGroupOctets <= kTileThreads);
  __shared__ SegmentIndex index;
  const Segment segment(work, Block());
  const Stream& stream = work.layout.streams[segment.core];
  const int tile = Thread() / kGroupOctets;
  if (tile < segment.tiles) {
    // With too few marks the entry was never written, and the check of the rows will fail.
    const int row = max(0, min(work.scratch.width_rows[segment.entry + tile], stream.rows - 1));
    const Lanes words = RowReader(fixed, stream).Read(row, OctetInGroup());
    bool valid = true;
#pragma unroll
    for (int i = 0; i < kOctetLanes; ++i) {
      const int slot = OctetInGroup() * kOctetLanes + i;
      const auto width = static_cast<uint16_t>(words.at[i / 2] >> i % 2 * kWordBits);
      valid &= IsValidWidth(width, segment.Has(tile, slot));
      index.widths[tile][slot] = width;
    }
    if (!valid) Suspect(work);
  }
  index.StoreWidths(work, segment);
}

// The widths that were read imply where each width row lies, and the trailer's bit counts. If the
// stream agrees, a walk from its end would have found the same rows.
__global__ void __launch_bounds__(kTileThreads)
    ConfirmIndex(const Work work, const std::byte* fixed) {
  const Segment segment(work, Block());
  const Stream& stream = work.layout.streams[segment.core];
  if (Thread() < segment.tiles) {
    const int end = work.scratch.rows[segment.entry + Thread()].end;
    const bool ends_stream = segment.is_last && Thread() == segment.tiles - 1;
    if (end - 1 != work.scratch.width_rows[segment.entry + Thread()] ||
        (ends_stream && end != stream.rows)) {
      Suspect(work);
    }
  }
  if (!segment.is_last || stream.bytes == 0) return;
  const RowReader reader(fixed, stream);
  const int bits = BitsAfterSum(SumsOf(work, segment.core, Slot())[work.segments]);
  const Lanes held = reader.TrailerLanes(Slot(), OctetInGroup());
  if (reader.TrailerBits(Slot()) != static_cast<uint32_t>(bits) ||
      !IsValidTrailer(stream, Slot(), bits, held)) {
    Suspect(work);
  }
  work.scratch.trailers[segment.core * kTileThreads + Thread()] =
      MapPairs([&](uint32_t pair) { return OldestAtTop(pair, bits); }, held);
}

}  // namespace

void GuessWidthRows(const Queue& queue, const Work& work, const std::byte* fixed) {
  const int64_t cores = work.layout.geometry.cores;
  queue.Launch(MarkRows, {cores * work.mark_blocks, kMarkBlockRows}, work, fixed);
  const auto blocks_per_core = static_cast<int>(DivCeil(work.mark_blocks, kListMarkBlocks));
  queue.Launch(ListMarks, {cores * blocks_per_core, kListThreads}, work, blocks_per_core);
}

void WalkWidthRows(const Queue& queue, const Work& work, const std::byte* fixed) {
  queue.Launch(WalkStreams, {work.layout.geometry.cores, kWarpSize}, work, fixed);
}

void IndexStreams(const Queue& queue, const Work& work, const std::byte* fixed) {
  queue.Launch(GatherWidths, {work.Blocks(), kTileThreads}, work, fixed);
  IndexTiles(queue, work);
  queue.Launch(ConfirmIndex, {work.Blocks(), kTileThreads}, work, fixed);
}

}  // namespace tegula::hans::cuda
