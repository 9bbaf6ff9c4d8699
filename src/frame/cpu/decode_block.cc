#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "frame/cpu/decode_block.cc"
#include <hwy/foreach_target.h>  // Must precede highway.h.
#include <hwy/highway.h>

#include "core/dtype.h"
#include "frame/cpu/bytes-inl.h"
#include "frame/cpu/tails-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tegula::cpu::HWY_NAMESPACE {
namespace {

using namespace frame;
using namespace bytewise;

// A dense or sparse payload that has passed CheckPayload.
struct Coded {
  const uint8_t* payload;
  int size;
  Kind kind;
  const CodedHeader& header;
  Layout layout;
};

// Returns a plane that holds the column's bytes [begin, end): the column itself, or `spare`.
HWY_NOINLINE const uint8_t* ReadColumn(const uint8_t* payload, Column column, size_t begin,
                                       size_t end, uint8_t* spare) {
  const uint8_t* const planes = payload + column.at;
  if (column.IsWhole()) return planes;
  if (column.bits == 0) std::memset(spare + begin, 0, end - begin);
  column.WithBits([=]<size_t kPlanes>(const Bytes(&bit_of)[kPlanes]) TEGULA_SIMD_LAMBDA {
    for (size_t i = begin; i < end; i += kStep) {
      Bytes v = hn::Zero(kBytes);
      TEGULA_UNROLL
      for (size_t k = 0; k < kPlanes; ++k) {
        v = v | hn::IfThenElseZero(LoadFlags(planes + k * column.plane_bytes, i), bit_of[k]);
      }
      Store(v, spare + i);
    }
  });
  return spare;
}

// Decodes the two highest planes, and returns whether the tails agree with the heads.
bool ReadTops(const Coded& block, int width, const void* elements, uint8_t* lows, uint8_t* highs,
              uint8_t* marks) {
  const CodedHeader& header = block.header;
  const Layout layout = block.layout;
  const int tails_at = layout.TailsAt(header.patches);
  const int escapes = header.Code().Escapes();
  if (ReadTails(block.payload + tails_at, block.size - tails_at, escapes, layout.values, marks) !=
      header.tail_ends[kGroups - 1]) {
    return false;
  }

  uint8_t top_bytes[2][kCells];
  for (int rank = 0; rank < kCells; ++rank) {
    top_bytes[0][rank] = header.TopOf(rank);
    top_bytes[1][rank] = header.TopOf(rank) >> 8;
  }
  const Table top_low(top_bytes[0]);
  const Table top_high(top_bytes[1]);
  const Field heads(header.HeadMask(), header.shift);
  const Bytes last_direct = Splat(header.direct - 1);
  const Bytes one_step = Splat(escapes);
  const Bytes plain_low = Splat(header.PlainMask());
  const Bytes plain_high = Splat(header.PlainMask() >> 8);
  const Column low_column(layout, width - 2);
  const Column high_column(layout, width - 1);
  const int rows = DivCeil(layout.values, kRow);
  Prefetcher input(block.payload + block.size, block.size, rows);
  Prefetcher output(elements, kBlockBytes, rows);

  const uint8_t* mark = marks;
  for (int group = 0; group < kGroups; ++group) {
    const size_t begin = layout.GroupStart(group);
    const size_t end = layout.GroupStart(group + 1);
    const uint8_t* const stored_lows = ReadColumn(block.payload, low_column, begin, end, lows);
    const uint8_t* const stored_highs = ReadColumn(block.payload, high_column, begin, end, highs);
    const uint8_t* const lowers = heads.LowerPlane(stored_lows, stored_highs);
    ForEachVector(begin, end, input, output, [&](size_t i) TEGULA_SIMD_LAMBDA {
      const Bytes low = Load(stored_lows + i);
      const Bytes high = Load(stored_highs + i);
      const Bytes head = heads.From(Load(lowers + i), high);
      const Flags has_tail = Above(head, last_direct);
      const Spreader spreader(has_tail);
      const Bytes rank =
          head + spreader.Spread(spreader.Fetch(mark + 1) - spreader.Fetch(mark) - one_step);
      mark += Count(has_tail);
      Store(hn::OrAnd(top_low[rank], low, plain_low), lows + i);
      Store(hn::OrAnd(top_high[rank], high, plain_high), highs + i);
    });
    if (mark - marks != header.tail_ends[group]) return false;
  }
  return true;
}

bool ApplyPatches(const Coded& block, uint8_t* lows, uint8_t* highs) {
  int previous = -1;
  for (int i = 0; i < block.header.patches; ++i) {
    Patch patch;
    std::memcpy(&patch, block.payload + block.layout.patches_at + i * sizeof patch, sizeof patch);
    if (patch.position <= previous || patch.position >= block.layout.values) return false;
    lows[patch.position] = patch.top;
    highs[patch.position] = patch.top >> 8;
    previous = patch.position;
  }
  return true;
}

// Joins planes into elements, and puts a sparse block's zeros back. Returns the values used.
template <int kSize, bool kSparse>
int Join(const Coded& block, std::array<const uint8_t*, kSize> planes, uint8_t* elements,
         int count) {
  const uint8_t* const bitmap = block.payload + Layout::kBitmapAt;
  const uint8_t* const signs = block.payload + Layout::SignPlaneAt(Pad(count, kBatch));
  const bool has_signs = block.header.signs == Signs::kInPlane;
  const int whole = count / kBatch * kBatch;
  uint8_t last[kBatch * kSize];
  int used = 0;
  for (int i = 0; i < Pad(count, kBatch); i += kStep) {
    Bytes v[kSize];
    if constexpr (kSparse) {
      const Flags nonzero = LoadFlags(bitmap, i);
      const Spreader spreader(nonzero);
      TEGULA_UNROLL
      for (int byte = 0; byte < kSize; ++byte) {
        v[byte] = spreader.Spread(spreader.Fetch(planes[byte] + used));
      }
      if (has_signs) {
        v[kSize - 1] = hn::Or(v[kSize - 1], hn::IfThenElseZero(LoadFlags(signs, i), Splat(0x80)));
      }
      used += Count(nonzero);
    } else {
      TEGULA_UNROLL
      for (int byte = 0; byte < kSize; ++byte) v[byte] = Load(planes[byte] + i);
      used += kStep;
    }
    JoinBytes(v);
    uint8_t* const to = i < whole ? elements + i * kSize : last + (i - whole) * kSize;
    TEGULA_UNROLL
    for (int byte = 0; byte < kSize; ++byte) Store(v[byte], to + byte * kStep);
  }
  std::memcpy(elements + whole * kSize, last, (count - whole) * kSize);
  return used;
}

template <int kSize>
bool ReadCoded(const Coded& block, uint8_t* elements, int count, BlockScratch& scratch) {
  constexpr int kWidth = WidthOf(kSize);
  uint8_t* const lows = scratch.Plane(kSize, kWidth - 2);
  uint8_t* const highs = scratch.Plane(kSize, kWidth - 1);
  if (!ReadTops(block, kWidth, elements, lows, highs, scratch.tails) ||
      !ApplyPatches(block, lows, highs)) {
    return false;
  }
  std::array<const uint8_t*, kSize> planes;
  for (int byte = 0; byte < kSize; ++byte) {
    planes[byte] = scratch.Plane(kSize, byte + kWidth - kSize);
  }
  for (int byte = 0; byte < kWidth - 2; ++byte) {
    uint8_t* const spare = scratch.Plane(kSize, byte);
    const int values = block.layout.values;
    planes[byte] = ReadColumn(block.payload, Column(block.layout, byte), 0, values, spare);
    if (block.kind == Kind::kSparse && planes[byte] != spare) {  // Spreading reads past the end.
      planes[byte] = static_cast<uint8_t*>(std::memcpy(spare, planes[byte], values));
    }
  }
  const auto join = block.kind == Kind::kSparse ? Join<kSize, true> : Join<kSize, false>;
  return join(block, planes, elements, count) == block.header.values;
}

void Repeat(const std::byte* element, int element_size, uint8_t* elements, int bytes) {
  uint8_t pattern[kStep];
  for (int i = 0; i < kStep; ++i)
    pattern[i] = static_cast<uint8_t>(element[i & (element_size - 1)]);
  const Bytes v = Load(pattern);
  int i = 0;
  for (; i + kStep <= bytes; i += kStep) Store(v, elements + i);
  std::memcpy(elements + i, pattern, bytes - i);
}

}  // namespace

Fault DecodeBlock(Kind kind, const std::byte* payload, int size, int element_size,
                  std::byte* elements, int bytes, BlockScratch& scratch) {
  CodedHeader header{};
  if (size >= Layout::kBitmapAt) std::memcpy(&header, payload, sizeof header);
  const Fault fault = CheckPayload(kind, header, size, element_size, bytes);
  if (fault != Fault::kNone) return fault;

  auto* const to = reinterpret_cast<uint8_t*>(elements);
  if (kind == Kind::kRaw) std::memcpy(to, payload, bytes);
  if (kind == Kind::kConstant) Repeat(payload, element_size, to, bytes);
  if (kind < Kind::kDense) return Fault::kNone;

  const int count = bytes / element_size;
  const Coded block{reinterpret_cast<const uint8_t*>(payload), size, kind, header,
                    Layout(header, kind, element_size, Pad(count, kBatch))};
  const bool sound = WithWidth(
      element_size, [&]<class T>(T) { return ReadCoded<sizeof(T)>(block, to, count, scratch); });
  return sound ? Fault::kNone : Fault::kContents;
}

}  // namespace tegula::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tegula::cpu {

HWY_EXPORT(DecodeBlock);

frame::Fault DecodeBlock(frame::Kind kind, const std::byte* payload, int size, int element_size,
                         std::byte* elements, int bytes, BlockScratch& scratch) {
  return HWY_DYNAMIC_DISPATCH(DecodeBlock)(kind, payload, size, element_size, elements, bytes,
                                           scratch);
}

}  // namespace tegula::cpu
#endif
