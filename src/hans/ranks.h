// Orders the symbols by their counts.
#pragma once

#include <cstdint>
#include <span>

#include "hans/format.h"

namespace tegula::hans {

using Pdf = std::span<const int32_t, kSymbols>;

// Symbols rank by descending key. No two have the same.
TEGULA_HOST_DEVICE constexpr uint64_t RankKey(int32_t count, int symbol) {
  return uint64_t{static_cast<uint32_t>(count)} * kSymbols + (kSymbols - 1 - symbol);
}

// A map from bytes to bytes, in a form that can be an argument of a kernel.
struct ByteTable {
  alignas(16) uint8_t entries[kSymbols];
};

ByteTable SymbolsByRank(Pdf pdf);

// These throw if a count is out of range: `InvalidArgument` and `CorruptData`, in that order.
void CheckPdfToEncode(Pdf pdf);
void CheckPdfToDecode(Pdf pdf);

}  // namespace tegula::hans
