#include <algorithm>
#include <numeric>

#include "hans/cpu/kernels.h"

namespace tegula::hans::cpu {

RankTable::RankTable(Pdf pdf) : symbols(SymbolsByRank(pdf)) {
  for (int rank = 0; rank < kSymbols; ++rank) ranks.entries[symbols.entries[rank]] = rank;
  for (int i = 0; i < kSymbols; ++i) inverted_ranks.entries[i] = ~ranks.entries[i];

  // A symbol this rare is in one group of 256, whose second look costs less than a page for it.
  constexpr int64_t kRareShare = 16384;
  const int64_t total = std::accumulate(pdf.begin(), pdf.end(), int64_t{0});
  // From the top down, so that a page's spare entries go to the long tail of small magnitudes.
  for (int symbol = kSymbols - 1; symbol >= 0; --symbol) {
    if (pdf[symbol] * kRareShare < total) {
      has_rare_symbols = true;
    } else {
      symbol = std::max(symbol - (kPageSize - 1), 0);
      page_starts[pages++] = symbol;
    }
  }
}

}  // namespace tegula::hans::cpu
