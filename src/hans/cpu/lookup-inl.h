// Maps vectors of symbols to ranks, and back.
#if defined(TEGULA_HANS_CPU_LOOKUP_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TEGULA_HANS_CPU_LOOKUP_INL_H_
#undef TEGULA_HANS_CPU_LOOKUP_INL_H_
#else
#define TEGULA_HANS_CPU_LOOKUP_INL_H_
#endif

#include <hwy/highway.h>

#include <cstring>

#include "hans/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tegula::hans::cpu::HWY_NAMESPACE {

// Indices for a byte shuffle: into the `kCount` entries from `start` on, and giving 0 elsewhere.
// The entries are the last of the shuffle's 16.
template <int kCount>
HWY_INLINE Bytes IndicesInto(Bytes values, Bytes start) {
  return hn::SaturatedAdd(hn::Sub(values, start), hn::Set(d8, 0x80 - kCount));
}

HWY_INLINE Bytes Shuffle(const uint8_t* entries, Bytes indices) {
  // Arm reads all the bits of an index where x86 reads the low four and the top one.
  if (!HWY_ARCH_X86) indices = hn::And(indices, hn::Set(d8, 0x8F));
  // A page may start anywhere, and LoadDup128 wants an aligned address.
  HWY_ALIGN uint8_t page[16];
  std::memcpy(page, entries, sizeof page);
  return hn::TableLookupBytesOr0(hn::LoadDup128(d8, page), indices);
}

#if HWY_TARGET == HWY_AVX3_DL

// All 256 entries, in four registers.
class WholeTable {
 public:
  HWY_INLINE explicit WholeTable(const ByteTable& table) {
    TEGULA_UNROLL
    for (int i = 0; i < 4; ++i) quarters_[i] = LoadBytes(table.entries + i * kVectorBytes);
  }

  HWY_INLINE Bytes operator()(Bytes values) const {
    const auto low = _mm512_permutex2var_epi8(quarters_[0].raw, values.raw, quarters_[1].raw);
    const auto high = _mm512_permutex2var_epi8(quarters_[2].raw, values.raw, quarters_[3].raw);
    return Bytes{_mm512_mask_blend_epi8(_mm512_movepi8_mask(values.raw), low, high)};
  }

 private:
  Bytes quarters_[4];
};

class RankLookup {
 public:
  static constexpr bool kSkipsRareSymbols = false;

  HWY_INLINE explicit RankLookup(const RankTable& table) : ranks_(table.ranks) {}
  HWY_INLINE void OfAny(GroupBytes& symbols) const { symbols[0] = ranks_(symbols[0]); }
  HWY_INLINE void OfCommon(GroupBytes& symbols) const { OfAny(symbols); }

 private:
  WholeTable ranks_;
};

class SymbolLookup {
 public:
  HWY_INLINE explicit SymbolLookup(const ByteTable& symbols) : symbols_(symbols) {}
  HWY_INLINE void Of(GroupBytes& ranks, int /*width*/) const { ranks[0] = symbols_(ranks[0]); }

 private:
  WholeTable symbols_;
};

#else

inline constexpr int kPageSize = RankTable::kPageSize;

// Replaces the values that are on a page from start_of(0), start_of(1), ..., and the others by 0.
template <class StartOf>
HWY_INLINE void SearchPages(const ByteTable& table, int pages, const StartOf& start_of,
                            GroupBytes& values) {
  GroupBytes found;
  TEGULA_UNROLL
  for (Bytes& vector : found) vector = hn::Zero(d8);
  for (int page = 0; page < pages; ++page) {
    const int start = start_of(page);
    TEGULA_UNROLL
    for (int i = 0; i < kGroupVectors; ++i) {
      const Bytes indices = IndicesInto<kPageSize>(values[i], hn::Set(d8, start));
      found[i] = hn::Or(found[i], Shuffle(table.entries + start, indices));
    }
  }
  TEGULA_UNROLL
  for (int i = 0; i < kGroupVectors; ++i) values[i] = found[i];
}

// For values below 2^bits.
HWY_INLINE void SearchAll(const ByteTable& table, int bits, GroupBytes& values) {
  SearchPages(
      table, (1 << bits) / kPageSize, [](int page) { return page * kPageSize; }, values);
}

class RankLookup {
 public:
  static constexpr bool kSkipsRareSymbols = true;

  HWY_INLINE explicit RankLookup(const RankTable& table) : table_(table) {}
  HWY_INLINE void OfAny(GroupBytes& symbols) const { SearchAll(table_.ranks, 8, symbols); }

  // Gives 255 for a symbol that is on no page.
  HWY_INLINE void OfCommon(GroupBytes& symbols) const {
    const auto start_of = [this](int page) { return table_.page_starts[page]; };
    SearchPages(table_.inverted_ranks, table_.pages, start_of, symbols);
    TEGULA_UNROLL
    for (Bytes& vector : symbols) vector = hn::Not(vector);
  }

 private:
  const RankTable& table_;
};

class SymbolLookup {
 public:
  HWY_INLINE explicit SymbolLookup(const ByteTable& symbols) : symbols_(symbols) {}

  HWY_INLINE void Of(GroupBytes& ranks, int width) const {
    if (1 << width > kPageSize) return SearchAll(symbols_, width, ranks);
    TEGULA_UNROLL
    for (Bytes& vector : ranks) vector = Shuffle(symbols_.entries, vector);
  }

 private:
  const ByteTable& symbols_;
};

#endif

}  // namespace tegula::hans::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
