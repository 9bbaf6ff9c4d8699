// Places streams in `fixed` and `var`, and writes and checks the header that records them.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <string_view>

#include "hans/format.h"

namespace tegula::hans {

using Extents = std::array<Extent, kMaxCores>;

// The share of `fixed` that each core has. Without a size it is unlimited.
class Budget {
 public:
  TEGULA_HOST_DEVICE Budget() {}
  Budget(int64_t fixed_bytes, int cores)
      : share_((fixed_bytes - kHeaderBytes) / cores),
        last_share_(fixed_bytes - kHeaderBytes - share_ * (cores - 1)),
        last_core_(cores - 1) {}

  TEGULA_HOST_DEVICE int64_t Offset(int core) const { return kHeaderBytes + core * share_; }
  TEGULA_HOST_DEVICE int64_t Capacity(int core) const {
    return core == last_core_ ? last_share_ : share_;
  }

  // A tile is coded if the stream then has no more rows than this. The format keeps one spare.
  TEGULA_HOST_DEVICE int64_t MaxRows(int core) const {
    return (Capacity(core) - kTrailerBytes) / kRowBytes - 1;
  }

 private:
  int64_t share_ = std::numeric_limits<int64_t>::max();
  int64_t last_share_ = 0;
  int last_core_ = -1;
};

Geometry GeometryOf(int64_t count, int64_t max_cores);

// The extents of data that has the largest width everywhere, which codes least in the most rows.
Extents WorstExtents(const Geometry& geometry, const Budget& budget);

// The smallest `fixed` in which an encoder reaches these extents.
int64_t FixedBytesFor(const Geometry& geometry, const Extents& extents, bool reshuff);

Layout PlaceStreams(const Geometry& geometry, const Extents& extents, int64_t fixed_bytes,
                    bool reshuff);

Header HeaderOf(const Layout& layout);

// The bytes of `fixed` and `var` that a header accounts for.
Sizes UsedBy(const Header& header);

// Throws `CorruptData` unless the first words are a header's.
void CheckSignature(std::string_view call, const Header& header);

// Throws `CorruptData` unless `header` is consistent, is for `count` elements, and describes
// streams and spills that lie within buffers of these sizes.
Layout ReadLayout(const Header& header, int64_t count, const Sizes& sizes, bool reshuff);

// Throws `CorruptData` for any fault but `kNone`.
void CheckFault(Fault fault, int core);

inline constexpr std::string_view kEncodeCall = "hans.encode";
inline constexpr std::string_view kDecodeCall = "hans.decode";

}  // namespace tegula::hans
