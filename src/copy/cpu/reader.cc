#include "copy/cpu/reader.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>

#include "copy/cpu/copy.h"
#include "copy/cpu/odometer.h"

namespace tegula::cpu {
namespace {

// A smaller copy is done before a program is worked out.
constexpr int64_t kMinShuffledElements = 256;

// Where shuffles see only 16 bytes, copying wins on runs of a few vectors.
constexpr int64_t kLongRunBytesOfNarrowShuffles = 128;

}  // namespace

Reader::Reader(const Source& source, const std::byte* destination) : source_(source) {
  if (source.IsFlat()) return;
  const int64_t size = source.element_size;
  const int64_t vector_bytes = DescribeCpu().vector_bytes;
  const int64_t window = ShuffleWindow(vector_bytes);
  const int64_t long_run =
      window == kMaxVectorBytes ? kLongRunBytes : kLongRunBytesOfNarrowShuffles;
  if (source.Run() * size >= long_run) return;
  const bool shares_windows = std::abs(source.axes.inner().in_stride) <= std::max(size, window / 4);
  if (shares_windows && source.size() >= kMinShuffledElements) {
    program_.emplace(source, vector_bytes, BytesToBoundary(destination, vector_bytes));
  } else {
    gathers_ = size <= 8 && std::has_single_bit(static_cast<uint64_t>(size));
  }
}

void Reader::Copy(int64_t first, int64_t count, std::byte* to, Stores stores) const {
  const int64_t size = source_.element_size;
  if (program_) {
    RunShuffles(*program_, source_, first * size, count * size, to, stores);
  } else if (gathers_) {
    GatherRange(size, source_.data, source_.axes, first, count, to);
  } else {
    CopyRuns(source_, first * size, count * size, to, stores);
  }
}

const std::byte* Reader::Read(int64_t first, int64_t count, std::byte* stage) const {
  if (const std::byte* const in_place = InPlace(source_, first, count)) return in_place;
  Copy(first, count, stage);
  return stage;
}

void Scatter(const std::byte* from, const Target& target, int64_t first, int64_t count) {
  const int64_t size = target.element_size;
  const int64_t length = target.Run();
  Odometer run(target.axes, target.axes.rank() - (length > 1 ? 1 : 0), first / length);
  for (int64_t skipped = first % length; count > 0; skipped = 0, run.Advance()) {
    const int64_t taken = std::min(length - skipped, count);
    std::memcpy(target.data + run.offset() + skipped * size, from, taken * size);
    from += taken * size;
    count -= taken;
  }
}

}  // namespace tegula::cpu
