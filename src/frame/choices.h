// The encoder's choices, for both back ends. They use only integers and have no ties, so that the
// same elements give the same bytes everywhere. A decoder depends on none of them.
//
// A survey of the whole block decides its kind, signs and zero bits. Samples of the values to be
// coded are then counted in 64 bins about their median, from which come the window of symbols that
// get cells, the cells' ranks, and the code.
#pragma once

#include <algorithm>
#include <cstdint>

#include "frame/format.h"

namespace tegula::frame {

struct ElementType {
  int size;
  int mantissa_bits;  // Zero unless it is a float.
};

// Facts about a block's elements, padded to a batch with copies of the last.
struct Survey {
  uint64_t any;  // The or of all 8-byte words.
  uint64_t all;  // Their and.
  int zeros;     // Elements with no bit set below the sign.
  bool has_negative_zero;
};

struct Outline {
  Kind kind;
  Signs signs;
  int values;
  int zero_bits;   // Not yet limited by the shift.
  int fine_shift;  // Of the symbols that the bins count.
  bool may_be_bf16;
};

// An f16 that came from a bf16 ends in so many zeros, unless it is subnormal. If few samples have
// such a stray bit, the bits are dropped all the same, and each value that has one gets a patch.
inline constexpr int kBf16ZeroBits = 3;
inline constexpr uint32_t kStrayBits = (1 << kBf16ZeroBits) - 1;

TEGULA_HOST_DEVICE inline int FineShift(ElementType type, uint32_t any_top) {
  // A float's symbol ends with its first mantissa bit; an integer's are its five highest in use.
  if (type.mantissa_bits != 0) return type.mantissa_bits - 1 + 16 - 8 * type.size;
  int shift = type.size == 1 ? 8 : kMinShift;
  while ((any_top & kTopMagnitude) >> shift >= kCells) ++shift;
  return shift;
}

TEGULA_HOST_DEVICE inline Outline ChooseOutline(const Survey& survey, ElementType type, int slots) {
  uint64_t any = survey.any;
  uint64_t all = survey.all;
  for (int bits = 32; bits >= 8 * type.size; bits /= 2) {
    any = (any | any >> bits) & ((uint64_t{1} << bits) - 1);
    all &= all >> bits;
  }
  if (any == all) return {Kind::kConstant};
  if (type.size == 1) any <<= 8, all <<= 8;

  const int below = BitsBelowTop(type.size);
  const bool any_negative = (any >> below & kTopSign) != 0;
  const bool all_negative = (all >> below & kTopSign) != 0;
  Outline outline{Kind::kDense, any_negative ? Signs::kInColumn : Signs::kPositive, slots,
                  CountOnes(~any & (any - 1)), FineShift(type, any >> below)};
  outline.may_be_bf16 = type.mantissa_bits == 7 + kBf16ZeroBits && (any & kStrayBits) != 0;

  // The bitmap costs every element a bit, and saves each zero about so many.
  const int saved_bits = std::max(6, below + 12 - outline.zero_bits);
  if (survey.zeros * saved_bits > slots && survey.zeros < slots) {
    outline.kind = Kind::kSparse;
    outline.values -= survey.zeros;
    if (survey.has_negative_zero) outline.signs = Signs::kInPlane;
  } else if (all_negative) {
    outline.signs = Signs::kNegative;
  }
  return outline;
}

inline constexpr int kSampleRuns = 64;
inline constexpr int kRunValues = 32;
inline constexpr int kSamples = kSampleRuns * kRunValues;
inline constexpr int kBins = 64;
inline constexpr int kLastBin = kBins - 1;

// One run lies in each 64th of the values, at a place that varies so as not to follow one column.
TEGULA_HOST_DEVICE constexpr int RunStart(int run, int values) {
  const int fraction = run * kSampleRuns + run * 37 % kSampleRuns;
  return fraction * (values / kRunValues) / (kSampleRuns * kSampleRuns) * kRunValues;
}

// The probes are the first samples of the even runs. The pivot is the greatest of their symbols
// that fewer than half of them are below.
inline constexpr int kProbes = kSampleRuns / 2;

// Bin b counts symbol `origin + b`, and the outer bins also count all that lies beyond them.
// Magnitudes reach further below their median than above it.
TEGULA_HOST_DEVICE inline int ChooseOrigin(int pivot, int fine_shift) {
  constexpr int kBinsBelowPivot = 40;
  const int symbols = kTopSign >> fine_shift;
  return std::max(0, std::min(pivot - kBinsBelowPivot, symbols - kBins)) & ~1;
}

// Window w gives cells to bins w + 1 to w + 31. The greatest key wins: it covers the most samples,
// and then leaves two cells above the highest inner bin in use, for values that were not sampled.
TEGULA_HOST_DEVICE inline int WindowKey(int window, int covered, int highest_bin, int fine_shift) {
  if (window + kCells > static_cast<int>(kTopSign >> fine_shift)) return 0;
  const int offset = window + kCells - 3 - highest_bin;
  return (covered * kBins + kLastBin - (offset < 0 ? -offset : offset)) * kCells + window;
}

// What the samples showed.
struct Sampling {
  int pivot;
  int origin;
  int greatest;  // Symbol.
  int best_window_key;
  int first_bin;  // The counts in the outer bins.
  int last_bin;
  int strays;  // Counted only if the values may be bf16.
};

// Which bins each cell stands for.
class Window {
 public:
  TEGULA_HOST_DEVICE explicit Window(const Sampling& sampling) : sampling_(sampling) {
    // A patch costs 32 bits, and cells of two bins each cost every value about 0.05.
    constexpr int kMostMisses = 4;
    const int covered = sampling.best_window_key / (kBins * kCells);
    coarse_ = kSamples - sampling.first_bin - sampling.last_bin - covered > kMostMisses ? 1 : 0;
    start_ = coarse_ != 0 ? 0 : sampling.best_window_key % kCells;
    // Cell 0 is for zeros, unless a huge value, such as a mask's infinity, is more common.
    high_spare_ =
        sampling.greatest >= sampling.origin + kBins && sampling.last_bin > sampling.first_bin;
  }

  // The greatest key has rank 0. Of equally common cells, the one nearer the pivot comes first.
  TEGULA_HOST_DEVICE int RankKey(int cell, const int* bins) const {
    const int bin = start_ + (cell << coarse_);
    int count = bins[bin] + (coarse_ != 0 && bin + 1 < kLastBin ? bins[bin + 1] : 0);
    if (cell == 0) count = high_spare_ ? sampling_.last_bin : sampling_.first_bin;
    const int offset = sampling_.origin + bin - sampling_.pivot;
    return (count * kBins + kLastBin - (offset < 0 ? -offset : offset)) * kCells + cell;
  }
  TEGULA_HOST_DEVICE static int CountOf(int rank_key) { return rank_key / (kBins * kCells); }

  // Fills in all but the ranks, and what coding the values will show.
  TEGULA_HOST_DEVICE void Describe(const Outline& outline, int element_size, RankCode code,
                                   CodedHeader& header) const {
    header.values = outline.values;
    header.base = (sampling_.origin + start_) >> coarse_;
    header.spare = high_spare_ ? sampling_.greatest >> coarse_ : 0;
    header.head_bits = code.head_bits;
    header.direct = code.direct;
    header.shift = outline.fine_shift + coarse_;
    header.zero_bits = std::min(outline.zero_bits, BitsBelowTop(element_size) + header.shift);
    constexpr int kMostStrays = kSamples / 16;  // Their patches then cost 2 of the 3 bits saved.
    if (outline.may_be_bf16 && sampling_.strays <= kMostStrays) header.zero_bits = kBf16ZeroBits;
    header.signs = outline.signs;
    header.reserved[0] = header.reserved[1] = header.reserved[2] = 0;
  }

 private:
  Sampling sampling_;
  int coarse_;
  int start_;
  bool high_spare_;
};

// The bits of a top that are not stored, though some value has one set.
TEGULA_HOST_DEVICE inline uint32_t StrayMask(const Outline& outline, const CodedHeader& header) {
  return header.zero_bits > outline.zero_bits ? kStrayBits : 0;
}

// Codes are numbered 2^head_bits + direct.
inline constexpr int kFirstCode = 2;
inline constexpr int kCodes = 2 << kMaxHeadBits;

TEGULA_HOST_DEVICE constexpr RankCode CodeNumbered(int number) {
  const int head_bits = 1 + (number >= 4) + (number >= 8) + (number >= 16) + (number >= 32);
  return {head_bits, number - (1 << head_bits)};
}

// The least of `cost * kCodes + number` wins. A tail is charged 1/32 of a bit more than its length,
// which favours the faster of two codes of nearly one size.
TEGULA_HOST_DEVICE constexpr int CostOf(int bits, int tails) { return 32 * bits + tails; }

}  // namespace tegula::frame
