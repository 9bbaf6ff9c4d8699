// The steps and rules of the HANS format, for the host and the device. See docs/hans-format.md.
#pragma once

#include <cstdint>

#include "core/portable.h"
#include "tegula/hans.h"

namespace tegula::hans {

inline constexpr int kLanes = 64;  // Elements in a group.
inline constexpr int kSlots = 64;  // Groups in a tile.
inline constexpr int kTileElements = kSlots * kLanes;
inline constexpr int kWordBits = 16;
inline constexpr int kMaxWidth = 8;
inline constexpr int kRowBytes = kLanes * 2;
inline constexpr int kTrailerWordBytes = kSlots * kRowBytes;  // The bit counts follow these.
inline constexpr int kTrailerBytes = kTrailerWordBytes + kSlots * 4;
// At the largest width a slot flushes every other tile.
inline constexpr int kMaxMeanTileRows = kSlots * kMaxWidth / kWordBits + 1;
inline constexpr int64_t kMinCoreElements = 32768;

// How a tensor's groups are dealt to its cores.
struct Geometry {
  int64_t groups = 0;
  int cores = 1;

  TEGULA_HOST_DEVICE int64_t FirstGroup(int core) const { return core * (groups / cores); }
  TEGULA_HOST_DEVICE int64_t Groups(int core) const {
    return core == cores - 1 ? groups - FirstGroup(core) : groups / cores;
  }
  TEGULA_HOST_DEVICE int64_t Tiles(int core) const { return DivCeil(Groups(core), kSlots); }

  // The last core has the most. Arrays with an entry a tile give every core this many.
  TEGULA_HOST_DEVICE int64_t MaxTiles() const { return Tiles(cores - 1); }
};

// A bound on cores * MaxTiles() for any core count, since the last core has at most one tile more.
TEGULA_HOST_DEVICE constexpr int64_t MaxTileEntries(int64_t groups) {
  return groups / kSlots + 2 * kMaxCores;
}

// The groups of `tile`, in a range of `groups`.
TEGULA_HOST_DEVICE constexpr int GroupsInTile(int64_t groups, int64_t tile) {
  const int64_t left = groups - tile * kSlots;
  return left < kSlots ? static_cast<int>(left) : kSlots;
}

// A slot holds `bits` bits in each lane, and a tile adds `width` to them.
TEGULA_HOST_DEVICE constexpr bool Flushes(uint8_t bits, uint8_t width) {
  return static_cast<uint8_t>(bits + width) > kWordBits;
}
TEGULA_HOST_DEVICE constexpr uint8_t BitsAfter(uint8_t bits, uint8_t width) {
  return bits + width - (Flushes(bits, width) ? kWordBits : 0);
}

// The same step seen from its end, for every tile but the first, which starts from no bits.
TEGULA_HOST_DEVICE constexpr bool Flushed(uint8_t bits, uint8_t width) { return bits <= width; }
TEGULA_HOST_DEVICE constexpr uint8_t BitsBefore(uint8_t bits, uint8_t width) {
  return bits - width + (Flushed(bits, width) ? kWordBits : 0);
}

// Many steps at once, from the sum of a slot's widths since the first tile.
TEGULA_HOST_DEVICE constexpr int FlushesAfterSum(int sum) {
  return sum == 0 ? 0 : (sum - 1) / kWordBits;
}
TEGULA_HOST_DEVICE constexpr int BitsAfterSum(int sum) {
  return sum - kWordBits * FlushesAfterSum(sum);
}

// A slot's bits are numbered from the oldest, position 0. With the oldest at the top of a word, a
// bit keeps its place for as long as it is held, so the state at any tile can be pieced together
// from the few words that hold its positions. These work on two 16-bit lanes at once.
TEGULA_HOST_DEVICE constexpr uint32_t InBothLanes(uint32_t word) { return word * 0x10001U; }
TEGULA_HOST_DEVICE constexpr uint32_t PositionsBelow(int end) {
  return InBothLanes(0xFFFFU & ~(0xFFFFU >> end));
}

// Positions [begin, end), from words whose top bit is position `begin`.
TEGULA_HOST_DEVICE constexpr uint32_t AtPositions(uint32_t words, int begin, int end) {
  return (words >> begin) & PositionsBelow(end) & ~PositionsBelow(begin);
}
TEGULA_HOST_DEVICE constexpr uint32_t OldestAtTop(uint32_t held, int bits) {
  return held << (kWordBits - bits);
}
TEGULA_HOST_DEVICE constexpr uint32_t NewestAtBottom(uint32_t words, int bits) {
  return (words & PositionsBelow(bits)) >> (kWordBits - bits);
}

// What a decoder can find wrong inside a stream.
enum class Fault : int32_t { kNone, kRows, kWidth, kTrailer };

TEGULA_HOST_DEVICE constexpr bool IsValidWidth(uint16_t width, bool slot_has_group) {
  const uint16_t least = slot_has_group ? 1 : 0;
  return static_cast<uint16_t>(width - least) <= static_cast<uint16_t>(least * (kMaxWidth - 1));
}

// A flush leaves at least one bit, so a slot is empty only if it never had a group.
TEGULA_HOST_DEVICE constexpr bool IsValidBitCount(uint32_t bits, bool slot_had_group) {
  return slot_had_group ? bits - 1 < kWordBits : bits == 0;
}

// Whether both lanes of `held` are below 2^bits.
TEGULA_HOST_DEVICE constexpr bool FitsBitCount(uint32_t held, int bits) {
  return (held & PositionsBelow(kWordBits - bits)) == 0;
}

// The part of a core that is coded, and the rows before its trailer.
struct Extent {
  int32_t groups = 0;
  int32_t rows = 0;

  TEGULA_HOST_DEVICE int32_t Tiles() const { return static_cast<int32_t>(DivCeil(groups, kSlots)); }
  TEGULA_HOST_DEVICE int64_t RowBytes() const { return int64_t{rows} * kRowBytes; }
};

struct Stream : Extent {
  int64_t offset = 0;      // In `fixed`.
  uint32_t bytes = 0;      // 0 where there was no room for a trailer.
  int32_t var_offset = 0;  // Of the symbols that are not coded.
};

// Where everything lies in `fixed` and `var`.
struct Layout {
  Geometry geometry;
  Stream streams[kMaxCores];

  TEGULA_HOST_DEVICE int64_t SpilledGroups(int core) const {
    return geometry.Groups(core) - streams[core].groups;
  }
  int64_t SpilledElements() const {
    const int last = geometry.cores - 1;
    return streams[last].var_offset + SpilledGroups(last) * kLanes;
  }
};

// The header is 128 such words.
struct Header {
  static constexpr uint32_t kMagicPerCore = 12138;

  uint32_t magic;
  uint32_t cores;
  uint32_t groups;
  uint32_t coded_groups;
  uint32_t spilled_groups;
  uint32_t unused[3];
  uint32_t stream_bytes[kMaxCores];
  uint32_t spilled_elements[kMaxCores];
  uint32_t more_unused[8];
};
static_assert(sizeof(Header) == kHeaderBytes);

}  // namespace tegula::hans
