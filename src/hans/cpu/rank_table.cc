#include <numeric>

#include "hans/cpu/kernels.h"

namespace tegula::hans::cpu {

RankTable::RankTable(Pdf pdf) : symbols(SymbolsByRank(pdf)) {
  for (int rank = 0; rank < kSymbols; ++rank) ranks.entries[symbols.entries[rank]] = rank;
  for (int i = 0; i < kSymbols; ++i) inverted_ranks.entries[i] = ~ranks.entries[i];

  // A page this rare is in about one group of 128, whose second look costs less than the page.
  constexpr int64_t kRareShare = 8192;
  const int64_t total = std::accumulate(pdf.begin(), pdf.end(), int64_t{0});
  int rare_from = kPages;
  for (int start = 0; start < kSymbols; start += kPageSize) {
    const auto page = pdf.subspan(start, kPageSize);
    const bool common = std::accumulate(page.begin(), page.end(), int64_t{0}) * kRareShare >= total;
    page_starts[common ? common_pages++ : --rare_from] = start;
  }
}

}  // namespace tegula::hans::cpu
