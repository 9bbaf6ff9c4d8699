// The histogram of the symbols. A few symbols make up nearly all of a real tensor, so those that a
// sample shows to be frequent get a bit each, and carry-save adders count whole vectors of bits.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hans/cpu/count.cc"
#include <hwy/foreach_target.h>  // Must precede highway.h.
#include <hwy/highway.h>

#include <bit>

#include "hans/cpu/lookup-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tegula::hans::cpu::HWY_NAMESPACE {
namespace {

constexpr int kBandRanks = 8;  // A band of ranks takes the bits of a byte.
constexpr int kLevels = 5;     // Of adders.
constexpr int kRunBytes = kVectorBytes << kLevels;

// With more bands, counting one symbol at a time is faster.
constexpr int kMaxBands = 20 / kGroupVectors;

constexpr int kSampleRuns = 32;
constexpr int kSampleRunLength = 32;

void CountOneByOne(const std::byte* symbols, int64_t stride, int64_t count, int32_t* pdf) {
  for (int64_t i = 0; i < count; ++i) ++pdf[static_cast<uint8_t>(symbols[i * stride])];
}

// Equal neighbours would wait for each other in a single table.
template <int kSize>
void CountInTables(const std::byte* symbols, int64_t count, int32_t* pdf) {
  constexpr int kTables = 4;
  int32_t tables[kTables][kSymbols] = {};
  for (; count >= kTables; count -= kTables, symbols += kTables * kSize) {
    TEGULA_UNROLL
    for (int i = 0; i < kTables; ++i) ++tables[i][static_cast<uint8_t>(symbols[i * kSize])];
  }
  CountOneByOne(symbols, kSize, count, pdf);
  for (const auto& table : tables) {
    for (int symbol = 0; symbol < kSymbols; ++symbol) pdf[symbol] += table[symbol];
  }
}

// Counts the ranks of one band. Bit b of a byte of `levels_[l]` stands for 2^l of its rank b.
class BandCounter {
 public:
  HWY_INLINE void Reset() {
    std::memset(levels_, 0, sizeof levels_);
    std::memset(counts_, 0, sizeof counts_);
  }

  HWY_INLINE void AddTile(const uint8_t* ranks, int band) {
    const Bytes start = hn::Set(d8, band * kBandRanks);
    Bytes levels[kLevels];
    TEGULA_UNROLL
    for (int level = 0; level < kLevels; ++level) levels[level] = LoadBytes(levels_[level]);
    for (int i = 0; i < kTileElements; i += kRunBytes) {
      AddBits(Carry<kLevels>(ranks + i, start, levels), kLevels);
    }
    TEGULA_UNROLL
    for (int level = 0; level < kLevels; ++level) StoreAt(levels[level], levels_[level]);
  }

  HWY_INLINE void Finish(const uint8_t* symbols, int32_t* pdf) {
    for (int level = 0; level < kLevels; ++level) AddBits(LoadBytes(levels_[level]), level);
    for (int bit = 0; bit < kBandRanks; ++bit) pdf[symbols[bit]] += counts_[bit];
  }

 private:
  // Adds 2^kLevel vectors of ranks, and returns the bits that overflow the levels below kLevel.
  template <int kLevel>
  static HWY_INLINE Bytes Carry(const uint8_t* ranks, Bytes start, Bytes (&levels)[kLevels]) {
    if constexpr (kLevel == 0) {
      alignas(16) static constexpr uint8_t kBits[] = {0, 0, 0, 0, 0,  0,  0,  0,
                                                      1, 2, 4, 8, 16, 32, 64, 128};
      return Shuffle(kBits, IndicesInto<kBandRanks>(LoadBytes(ranks), start));
    } else {
      const Bytes a = Carry<kLevel - 1>(ranks, start, levels);
      const Bytes b = Carry<kLevel - 1>(ranks + (kVectorBytes << (kLevel - 1)), start, levels);
      const Bytes before = levels[kLevel - 1];
      const Bytes odd = hn::Xor(a, b);
      levels[kLevel - 1] = hn::Xor(odd, before);
      return hn::OrAnd(hn::And(a, b), odd, before);
    }
  }

  HWY_INLINE void AddBits(Bytes bits, int level) {
    TEGULA_UNROLL
    for (int bit = 0; bit < kBandRanks; ++bit) {
      counts_[bit] += hn::CountTrue(d8, hn::TestBit(bits, hn::Set(d8, 1 << bit))) << level;
    }
  }

  alignas(64) uint8_t levels_[kLevels][kVectorBytes];
  int32_t counts_[kBandRanks];
};

// Stores a tile's ranks, and counts the symbols whose rank is in no band.
template <int kSize>
HWY_INLINE void RankTile(const std::byte* tile, const RankTable& table, int bands, uint8_t* ranks,
                         int32_t* pdf) {
  constexpr int kGroupBytes = kLanes * kSize;
  const RankLookup lookup(table);
  const Bytes last_rank = hn::Set(d8, bands * kBandRanks - 1);
  uint64_t outside[kSlots];
  uint64_t slots_outside = 0;
  for (int slot = 0; slot < kSlots; ++slot) {
    Prefetch<kGroupBytes>(tile, (slot + kSlots) * kGroupBytes);
    GroupBytes group;
    LoadSymbols<kSize>(tile + slot * kGroupBytes, group);
    lookup.OfCommon(group);
    StoreGroup(group, ranks + slot * kLanes);
    uint64_t lanes = 0;
    TEGULA_UNROLL
    for (int i = 0; i < kGroupVectors; ++i) {
      lanes |= simd::MaskBits(d8, hn::Gt(group[i], last_rank)) << (i * kVectorBytes);
    }
    outside[slot] = lanes;
    slots_outside |= uint64_t{lanes != 0} << slot;
  }
  for (; slots_outside != 0; slots_outside &= slots_outside - 1) {
    const int slot = std::countr_zero(slots_outside);
    const std::byte* const symbols = tile + slot * kGroupBytes + kSize - 1;
    for (uint64_t lanes = outside[slot]; lanes != 0; lanes &= lanes - 1) {
      ++pdf[static_cast<uint8_t>(symbols[std::countr_zero(lanes) * kSize])];
    }
  }
}

// The fewest bands that leave out so little of the sample that another would not pay.
int BandsFor(Pdf sample, const ByteTable& symbols) {
  constexpr int kNegligible = kSampleRuns * kSampleRunLength * kGroupVectors / 256;
  int left_out = kSampleRuns * kSampleRunLength;
  int ranks = 0;
  while (left_out > kNegligible) left_out -= sample[symbols.entries[ranks++]];
  return static_cast<int>(DivCeil(ranks, kBandRanks));
}

template <int kSize>
void CountSymbolsOf(const std::byte* elements, int64_t count, int32_t* pdf) {
  const std::byte* const symbols = elements + kSize - 1;
  const int64_t tiles = count / kTileElements;
  if (tiles == 0) return CountOneByOne(symbols, kSize, count, pdf);

  int32_t sample[kSymbols] = {};
  for (int run = 0; run < kSampleRuns; ++run) {
    // The odd step keeps the runs off the same columns of a matrix.
    const int64_t first = run * (((count / kSampleRuns) - kSampleRunLength) | 1);
    CountOneByOne(symbols + first * kSize, kSize, kSampleRunLength, sample);
  }
  const RankTable table(sample);
  const int bands = BandsFor(sample, table.symbols);
  if (bands > kMaxBands) return CountInTables<kSize>(symbols, count, pdf);

  BandCounter counters[kMaxBands];
  for (int band = 0; band < bands; ++band) counters[band].Reset();
  alignas(64) uint8_t ranks[kTileElements];
  for (int64_t tile = 0; tile < tiles; ++tile) {
    RankTile<kSize>(elements + tile * kTileElements * kSize, table, bands, ranks, pdf);
    for (int band = 0; band < bands; ++band) counters[band].AddTile(ranks, band);
  }
  for (int band = 0; band < bands; ++band) {
    counters[band].Finish(table.symbols.entries + band * kBandRanks, pdf);
  }
  CountOneByOne(symbols + tiles * kTileElements * kSize, kSize, count % kTileElements, pdf);
}

}  // namespace

void CountSymbols(const Input& input, int64_t first, int64_t count, int32_t* pdf) {
  const auto count_symbols = input.size == 2 ? CountSymbolsOf<2> : CountSymbolsOf<4>;
  count_symbols(input.data + first * input.size, count, pdf);
}

}  // namespace tegula::hans::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tegula::hans::cpu {

HWY_EXPORT(CountSymbols);

void CountSymbols(const Input& input, int64_t first, int64_t count, int32_t* pdf) {
  HWY_DYNAMIC_DISPATCH(CountSymbols)(input, first, count, pdf);
}

}  // namespace tegula::hans::cpu
#endif
