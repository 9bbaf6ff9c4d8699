// The index and the blocks of a frame, as docs/frame-format.md defines them, for both back ends.
#pragma once

#include <bit>
#include <cstdint>

#include "core/portable.h"

namespace tegula::frame {

static_assert(std::endian::native == std::endian::little);

inline constexpr int kBlockBytes = 32768;  // Of elements, and so also the longest payload.
inline constexpr int kAlignment = 16;      // Of every part of a frame, from its start.
inline constexpr int kBatch = 64;          // Values are coded in multiples of this.
inline constexpr int kRow = 256;           // Groups hold multiples of this, but for the last.
inline constexpr int kGroups = 8;
inline constexpr int kCells = 32;
inline constexpr int kMinShift = 3;
inline constexpr int kMaxShift = 10;
inline constexpr int kMaxHeadBits = 5;
inline constexpr uint32_t kTopSign = 0x8000;
inline constexpr uint32_t kTopMagnitude = kTopSign - 1;

// RoundUp for sizes within a block, in the 32 bits that a card is fast at.
TEGULA_HOST_DEVICE constexpr int Pad(int value, int power_of_two) {
  return (value + power_of_two - 1) & -power_of_two;
}

TEGULA_HOST_DEVICE inline int CountOnes(uint64_t bits) {
#ifdef __CUDA_ARCH__
  return __popcll(bits);
#else
  return std::popcount(bits);
#endif
}

enum class Kind : uint8_t { kRaw, kConstant, kDense, kSparse };

// SplitMix64's finalizer: one to one, and each bit of `word` sways all of the result.
TEGULA_HOST_DEVICE constexpr uint64_t Mix(uint64_t word) {
  word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9;
  word = (word ^ word >> 27) * 0x94D049BB133111EB;
  return word ^ word >> 31;
}

// Ties a block's checksum to its number and to the header of its frame.
TEGULA_HOST_DEVICE constexpr uint64_t SaltOf(uint64_t header_hash, int64_t block) {
  return Mix(header_hash ^ static_cast<uint64_t>(block));
}

struct IndexEntry {
  static constexpr int kKindShift = 56;

  uint64_t place;     // The end of the payload in the frame, below the block's kind.
  uint64_t checksum;  // Covers the payload, `place` and the salt.

  TEGULA_HOST_DEVICE static IndexEntry Of(int64_t end, Kind kind, uint64_t hash, uint64_t salt) {
    const uint64_t place = end | static_cast<uint64_t>(kind) << kKindShift;
    return {place, hash ^ Mix(salt ^ place)};
  }
  TEGULA_HOST_DEVICE int64_t End() const { return place & ((uint64_t{1} << kKindShift) - 1); }
  TEGULA_HOST_DEVICE Kind GetKind() const { return static_cast<Kind>(place >> kKindShift); }
  // What the payload must hash to.
  TEGULA_HOST_DEVICE uint64_t Hash(uint64_t salt) const { return checksum ^ Mix(salt ^ place); }
};
inline constexpr int kEntryBytes = sizeof(IndexEntry);

// How a frame's elements are cut into blocks.
struct Geometry {
  int element_size;
  int64_t bytes;  // Of all the elements.
  int header_bytes;

  TEGULA_HOST_DEVICE int64_t Blocks() const { return DivCeil(bytes, kBlockBytes); }
  TEGULA_HOST_DEVICE int64_t EntryAt(int64_t block) const {
    return header_bytes + block * kEntryBytes;
  }
  TEGULA_HOST_DEVICE int64_t PayloadsAt() const { return EntryAt(Blocks()); }
  TEGULA_HOST_DEVICE int BytesIn(int64_t block) const {
    const int64_t rest = bytes - block * kBlockBytes;
    return rest < kBlockBytes ? static_cast<int>(rest) : kBlockBytes;
  }
  int64_t Bound() const { return PayloadsAt() + RoundUp(bytes, kAlignment); }
};

// What can be wrong with a block. Of several, the first is reported.
enum class Fault : uint8_t { kPlace, kTruncated, kTrailing, kChecksum, kKind, kContents, kNone };

// A fault and its block as one number, so that the least is the one to report.
struct Verdict {
  static constexpr uint64_t kSound = ~uint64_t{0};

  uint64_t code = kSound;

  TEGULA_HOST_DEVICE static Verdict Of(int64_t block, Fault fault) {
    return {static_cast<uint64_t>(block) << 8 | static_cast<uint8_t>(fault)};
  }
  int64_t Block() const { return code >> 8; }
  Fault GetFault() const { return static_cast<Fault>(code & 0xFF); }
};

// Whether the index puts a block's payload where it may be read.
TEGULA_HOST_DEVICE inline Fault CheckPlace(const Geometry& geometry, int64_t block, int64_t begin,
                                           int64_t end, int64_t frame_bytes) {
  if (begin < geometry.PayloadsAt() || end <= begin || end - begin > kBlockBytes ||
      (begin | end) % kAlignment != 0) {
    return Fault::kPlace;
  }
  if (end > frame_bytes) return Fault::kTruncated;
  return block + 1 == geometry.Blocks() && end < frame_bytes ? Fault::kTrailing : Fault::kNone;
}

enum class Signs : uint8_t { kPositive, kNegative, kInColumn, kInPlane };

// A rank below `direct` is its own head. Any other is an escape head and a unary tail.
struct RankCode {
  int head_bits;
  int direct;

  TEGULA_HOST_DEVICE constexpr int Escapes() const { return (1 << head_bits) - direct; }
  TEGULA_HOST_DEVICE constexpr int Head(int rank) const {
    return rank < direct ? rank : direct + (rank - direct) % Escapes();
  }
  TEGULA_HOST_DEVICE constexpr int TailBits(int rank) const {
    return rank < direct ? 0 : 1 + (rank - direct) / Escapes();
  }
};

// The start of a dense or sparse payload. A value's top is its highest 16 bits, and its symbol is
// the top's magnitude from bit `shift` up. One-byte values are coded as if a zero byte lay below.
struct alignas(kAlignment) CodedHeader {
  uint16_t values;  // Before padding to a batch.
  uint16_t patches;
  uint16_t base;   // Cell c > 0 stands for symbol base + c.
  uint16_t spare;  // The symbol of cell 0.
  uint8_t head_bits;
  uint8_t direct;
  uint8_t shift;
  uint8_t zero_bits;  // So many low bits of every value are taken as zero, and not stored.
  Signs signs;
  uint8_t reserved[3];
  uint16_t tail_ends[kGroups];  // How many tails this group and the earlier ones have.
  uint8_t cells[kCells];        // By rank.

  TEGULA_HOST_DEVICE RankCode Code() const { return {head_bits, direct}; }
  TEGULA_HOST_DEVICE uint32_t SymbolOf(int cell) const { return cell == 0 ? spare : base + cell; }

  // The bits of a top that its rank supplies.
  TEGULA_HOST_DEVICE uint32_t TopOf(int rank) const {
    return SymbolOf(cells[rank] % kCells) << shift | (signs == Signs::kNegative ? kTopSign : 0);
  }
  // The other bits of a top.
  TEGULA_HOST_DEVICE uint32_t PlainMask() const {
    return ((1U << shift) - 1) | (signs == Signs::kInColumn ? kTopSign : 0);
  }
  TEGULA_HOST_DEVICE uint32_t HeadMask() const { return ((1U << head_bits) - 1) << shift; }
};
static_assert(sizeof(CodedHeader) == 64);

// Replaces the top of a value that the code cannot express.
struct alignas(4) Patch {
  uint16_t position;
  uint16_t top;
};

// The bytes of a value as it is coded.
TEGULA_HOST_DEVICE constexpr int WidthOf(int element_size) {
  return element_size == 1 ? 2 : element_size;
}
TEGULA_HOST_DEVICE constexpr int BitsBelowTop(int element_size) {
  return 8 * WidthOf(element_size) - 16;
}

// Where the parts of a dense or sparse payload start.
struct Layout {
  static constexpr int kBitmapAt = sizeof(CodedHeader);

  // `slots` is the block's element count, padded to a batch.
  TEGULA_HOST_DEVICE Layout(const CodedHeader& header, Kind kind, int element_size, int slots)
      : values(Pad(header.values, kBatch)),
        group_values(Pad(values / kGroups, kRow)),
        columns_at(SignPlaneAt(kind == Kind::kSparse ? slots : 0) +
                   (header.signs == Signs::kInPlane ? slots / 8 : 0)) {
    const int below = BitsBelowTop(element_size);
    const uint64_t one = 1;
    stored = (one << (below + header.shift + header.head_bits)) - (one << header.zero_bits);
    if (header.signs == Signs::kInColumn) stored |= uint64_t{kTopSign} << below;
    patches_at = columns_at + CountOnes(stored) * (values / 8);
  }

  TEGULA_HOST_DEVICE static int SignPlaneAt(int slots) { return kBitmapAt + slots / 8; }

  // Which bits of byte `byte` of each value are stored, and where.
  TEGULA_HOST_DEVICE uint32_t ColumnBits(int byte) const { return stored >> 8 * byte & 0xFF; }
  TEGULA_HOST_DEVICE int ColumnAt(int byte) const {
    return columns_at + CountOnes(stored & ((uint64_t{1} << 8 * byte) - 1)) * (values / 8);
  }
  TEGULA_HOST_DEVICE int TailsAt(int patches) const {
    return patches_at + patches * static_cast<int>(sizeof(Patch));
  }
  TEGULA_HOST_DEVICE int GroupStart(int group) const {
    return group * group_values < values ? group * group_values : values;
  }

  int values;  // Padded to a batch.
  int group_values;
  int columns_at;
  int patches_at;
  uint64_t stored;
};

TEGULA_HOST_DEVICE inline bool HasSoundFields(const CodedHeader& header, Kind kind,
                                              int element_size, int slots) {
  if (header.shift < kMinShift || header.shift > kMaxShift) return false;
  if (header.head_bits < 1 || header.head_bits > kMaxHeadBits) return false;
  const bool sparse = kind == Kind::kSparse;
  const int symbols = kTopSign >> header.shift;
  return header.Code().Escapes() > 0 && header.base + kCells <= symbols && header.spare < symbols &&
         header.zero_bits >= 8 * (WidthOf(element_size) - element_size) &&
         header.zero_bits <= BitsBelowTop(element_size) + header.shift &&
         header.signs <= (sparse ? Signs::kInPlane : Signs::kInColumn) &&
         (sparse ? header.values > 0 && header.values <= slots : header.values == slots) &&
         (header.reserved[0] | header.reserved[1] | header.reserved[2]) == 0;
}

// All that can be checked of a payload without reading past its CodedHeader. `bytes` counts the
// block's elements.
TEGULA_HOST_DEVICE inline Fault CheckPayload(Kind kind, const CodedHeader& header, int size,
                                             int element_size, int bytes) {
  if (kind > Kind::kSparse) return Fault::kKind;
  bool sound = size == (kind == Kind::kRaw ? Pad(bytes, kAlignment) : kAlignment);
  if (kind >= Kind::kDense) {
    const int slots = Pad(bytes / element_size, kBatch);
    sound = size >= Layout::kBitmapAt && HasSoundFields(header, kind, element_size, slots) &&
            Layout(header, kind, element_size, slots).TailsAt(header.patches) <= size;
  }
  return sound ? Fault::kNone : Fault::kContents;
}

}  // namespace tegula::frame
