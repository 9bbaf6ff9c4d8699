// The start of a frame, which says what tensor it holds.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "frame/format.h"
#include "tegula/frame.h"

namespace tegula::frame {

inline constexpr int kFixedHeaderBytes = 16;

constexpr int HeaderBytes(int rank, size_t label_bytes) {
  return Pad(kFixedHeaderBytes + 8 * rank + static_cast<int>(label_bytes) + 8, kAlignment);
}
inline constexpr int kMaxHeaderBytes = HeaderBytes(kMaxRank, kMaxLabelBytes);

struct Header {
  std::byte bytes[kMaxHeaderBytes];
};

// Throws InvalidArgument if the tensor or the label is too large for a frame.
Geometry GeometryOf(DType dtype, const Dims& shape, std::string_view label);

// The arguments are ones that GeometryOf accepts.
Header WriteHeader(DType dtype, const Dims& shape, std::string_view label);

// `start` holds the first kMaxHeaderBytes of a frame of `frame_bytes`, or all of it.
// Throws CorruptData unless the header is sound and the frame is long enough for its blocks.
FrameInfo ReadHeader(std::span<const std::byte> start, int64_t frame_bytes);

// Throws the CorruptData that describes a verdict, unless it is sound.
void Enforce(Verdict verdict, const Geometry& geometry, int64_t frame_bytes);

}  // namespace tegula::frame
