#include "copy/cpu/feed.h"

#include <algorithm>

namespace tegula::cpu {
namespace {

constexpr int64_t kBytesPerColumn = 2 * kCacheLine;
constexpr int64_t kMaxBytesAhead = 4 << 20;

}  // namespace

Feed::Feed(const Reader& reader) : reader_(reader) {
  const Source& source = reader.source();
  const int64_t size = source.element_size;
  const Axis& inner = source.axes.inner();
  const Axis& outer = source.axes[std::max(source.axes.rank() - 2, 0)];
  if (outer.in_stride != size || inner.in_stride == size || inner.in_stride == 0) return;
  const int64_t row_bytes = inner.extent * size;
  const int64_t rows = std::min({kBytesPerColumn / size, kMaxBytesAhead / row_bytes, outer.extent});
  // They must hold any range that starts in the first.
  if ((rows - 1) * row_bytes < kMaxBytes) return;
  rows_ahead_ = rows;
  ahead_ = std::make_unique_for_overwrite<std::byte[]>(rows * row_bytes);
}

const std::byte* Feed::ReadAhead(int64_t first, int64_t count) {
  const Source& source = reader_.source();
  if (first + count > end_) {
    const int64_t length = source.axes.inner().extent;
    begin_ = first / length * length;
    end_ = std::min(begin_ + rows_ahead_ * length, source.size());
    reader_.Copy(begin_, end_ - begin_, ahead_.get());
  }
  return ahead_.get() + (first - begin_) * source.element_size;
}

}  // namespace tegula::cpu
