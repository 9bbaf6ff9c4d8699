#include "hans/ranks.h"

#include <algorithm>
#include <functional>

#include "core/message.h"
#include "hans/layout.h"

namespace tegula::hans {
namespace {

template <class Error>
void CheckCounts(std::string_view call, Pdf pdf, std::string_view advice) {
  uint32_t largest = 0;  // A negative count is larger than any other.
  for (const int32_t count : pdf) largest = std::max(largest, static_cast<uint32_t>(count));
  if (largest <= kMaxElements) return;
  const auto found = std::ranges::find(pdf, static_cast<int32_t>(largest));
  Fail<Error>(call, "pdf[", found - pdf.begin(), "] is ", *found, ", not from 0 to ", kMaxElements,
              "; ", advice);
}

}  // namespace

ByteTable SymbolsByRank(Pdf pdf) {
  // Most counts are 0 and need no sorting, which would be much of a small call.
  uint64_t keys[kSymbols];
  uint8_t absent[kSymbols];
  int present = 0;
  for (int symbol = 0; symbol < kSymbols; ++symbol) {
    keys[present] = RankKey(pdf[symbol], symbol);
    absent[symbol - present] = symbol;
    present += pdf[symbol] != 0;
  }
  std::sort(keys, keys + present, std::greater());
  ByteTable symbols;
  for (int rank = 0; rank < present; ++rank) {
    symbols.entries[rank] = kSymbols - 1 - keys[rank] % kSymbols;
  }
  std::copy_n(absent, kSymbols - present, symbols.entries + present);
  return symbols;
}

void CheckPdfToEncode(Pdf pdf) {
  CheckCounts<InvalidArgument>(kEncodeCall, pdf, "scale the counts into that range");
}

void CheckPdfToDecode(Pdf pdf) {
  CheckCounts<CorruptData>(kDecodeCall, pdf, "pass the pdf that the data was coded with");
}

}  // namespace tegula::hans
