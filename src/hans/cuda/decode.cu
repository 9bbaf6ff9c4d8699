// Decodes indexed streams.
#include "hans/cuda/segment.cuh"

namespace tegula::hans::cuda {
namespace {

struct Sources {
  const std::byte* mantissa;
  const std::byte* fixed;
  const std::byte* var;
};

// A segment's carry: the bits held before it that leave in its rows.
__global__ void __launch_bounds__(kTileThreads)
    FindCarries(const Work work, const std::byte* fixed) {
  __shared__ SegmentIndex index;
  const Segment segment(work, Block());
  if (segment.tiles == 0 || work.scratch.report->suspect != 0) return;
  auto bits = static_cast<uint8_t>(BitsAfterSum(segment.SumBefore(work, Slot())));
  index.Load(work, segment);
  const RowReader reader(fixed, work.layout.streams[segment.core]);
  Lanes carry{};
  int kept = bits;
  for (int tile = 0; tile < segment.tiles && kept > 1; ++tile) {  // Position 0 is never flushed.
    bits = BitsAfter(bits, index.widths[tile][Slot()]);
    if (bits >= kept) continue;
    carry = MapPairs([&](uint32_t own, uint32_t row) { return own | AtPositions(row, bits, kept); },
                     carry, reader.Read(index.DataRow(tile), OctetInGroup()));
    kept = bits;
  }
  segment.StoreCarry(work, carry, kept);
}

// Takes the newest `width` bits of each lane: from `row` if the slot flushed, else from `held`.
__device__ Lanes PopRanks(int width, bool flushed, const Lanes& row, Lanes& held) {
  const Lanes newest = flushed ? row : held;
  const uint32_t shift_up = flushed ? 1U << (kWordBits - width) : 0;
  held = MapPairs(
      [&](uint32_t low, uint32_t high) {
        return (low >> width & ~PositionsBelow(width)) | high * shift_up;
      },
      newest, held);
  return MapPairs([&](uint32_t pair) { return pair & InBothLanes((1U << width) - 1); }, newest);
}

template <int kSize>
__global__ void __launch_bounds__(kTileThreads, 2)
    Unpack(const Work work, const Sources from, const ByteTable symbols, const Output output) {
  constexpr int kBatch = kBatchTiles * 2 / kSize;  // The same bytes in flight for both sizes.
  __shared__ SegmentIndex index;
  __shared__ ByteTable table;
  const Segment segment(work, Block());
  if (segment.tiles == 0 || work.scratch.report->suspect != 0) return;
  Lanes held =
      segment.Held(work, BitsAfterSum(SumsOf(work, segment.core, Slot())[segment.index + 1]));
  LoadTable(symbols, table);
  index.Load(work, segment);
  const RowReader reader(from.fixed, work.layout.streams[segment.core]);

  for (int last = static_cast<int>(RoundUp(segment.tiles, kBatch)) - 1; last >= 0; last -= kBatch) {
    Mantissa<kSize> mantissas[kBatch];
    RowReader::Fetched rows[kBatch] = {};
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int tile = last - i;
      if (!segment.Has(tile, Slot())) continue;
      mantissas[i] = LoadEntry<Mantissa<kSize>>(from.mantissa, segment.OctetAt(tile));
      if (index.Flushes(tile)) rows[i] = reader.Fetch(index.DataRow(tile), OctetInGroup());
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int tile = last - i;
      if (!segment.Has(tile, Slot())) continue;
      const Lanes ranks =
          PopRanks(index.widths[tile][Slot()], index.Flushes(tile), reader.Finish(rows[i]), held);
      StoreOctet<kSize>(JoinOctet<kSize>(mantissas[i], SymbolsOf(ranks, table)), output,
                        segment.OctetAt(tile));
    }
  }
}

template <int kSize>
__global__ void __launch_bounds__(kTileThreads)
    JoinSpill(const Layout layout, const Sources from, const Output output) {
  const SpilledOctet octet(layout);
  if (!octet.exists) return;
  const auto mantissa = LoadEntry<Mantissa<kSize>>(from.mantissa, octet.in_tensor);
  const auto symbols = LoadEntry<Symbols>(from.var, octet.in_var);
  StoreOctet<kSize>(JoinOctet<kSize>(mantissa, symbols), output, octet.in_tensor);
}

// Decodes by the width rows in the scratch, unless they prove wrong. Returns whether they held.
bool TryUnpack(const Queue& queue, const Work& work, const Sources& from, const ByteTable& symbols,
               const Output& output) {
  queue.Fill(&work.scratch.report->suspect, 0, sizeof(Report::suspect));
  IndexStreams(queue, work, from.fixed);
  queue.Launch(FindCarries, {work.Blocks(), kTileThreads}, work, from.fixed);
  ChainCarries(queue, work, Direction::kBackward);
  queue.Launch(output.size == 2 ? Unpack<2> : Unpack<4>, {work.Blocks(), kTileThreads}, work, from,
               symbols, output);
  return queue.Read(&work.scratch.report->suspect) == 0;
}

}  // namespace

void Decode(const DecodeProblem& problem, const Context& context) {
  const Queue queue(kDecodeCall, context);
  const ConstBuffers& buffers = problem.buffers;
  CheckReach(kDecodeCall, queue, buffers.var);
  int32_t pdf[kSymbols];
  Header header;
  queue.Copy(pdf, buffers.pdf.data(), sizeof pdf);
  queue.Copy(&header, buffers.fixed.data(), sizeof header);
  queue.Wait();
  CheckPdfToDecode(pdf);
  const Layout layout = problem.LayoutFrom(header);

  Carver carver(context.workspace.data());
  const Work work(layout, Scratch(carver, layout.geometry.groups), context.route);
  const Sources from{buffers.mantissa.data(), buffers.fixed.data(), buffers.var.data()};
  if (const int64_t blocks = SpillBlocksPerCore(layout) * layout.geometry.cores; blocks != 0) {
    queue.Launch(problem.output.size == 2 ? JoinSpill<2> : JoinSpill<4>, {blocks, kTileThreads},
                 layout, from, problem.output);
  }
  GuessWidthRows(queue, work, from.fixed);
  const ByteTable symbols = SymbolsByRank(pdf);
  if (TryUnpack(queue, work, from, symbols, problem.output)) return;

  // A stream is damaged, or has data rows that look like width rows.
  queue.Fill(work.scratch.report, 0, sizeof(Report));
  WalkWidthRows(queue, work, from.fixed);
  const Report report = queue.Read(work.scratch.report);
  for (int core = 0; core < layout.geometry.cores; ++core) CheckFault(report.faults[core], core);
  if (!TryUnpack(queue, work, from, symbols, problem.output)) {
    Fail<CorruptData>(kDecodeCall,
                      "fixed changed while it was read; order its writes before the call");
  }
}

}  // namespace tegula::hans::cuda
