// How a mask, broadcast or layout call would run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "tegula/tensor.h"

namespace tegula {

/// It depends on shapes, strides, dtype and device, never on the data.
struct MovePlan {
  /// What `Context::route` may force. On the CPU an output is "cached", or "streamed" past the
  /// caches when it is too large for them. A CUDA call is "direct".
  std::string_view route;
  std::string_view method;  ///< The form of the call, such as "splat" or "row copy".
  Dims extents;             ///< The loops that remain after merging axes, outermost first.
  int64_t bytes_read = 0;   ///< The least traffic that the call can cause.
  int64_t bytes_written = 0;
  int threads = 0;             ///< CPU: the threads that share the work. CUDA: threads in a block.
  size_t workspace_bytes = 0;  ///< Always 0: these operators need none.
};

}  // namespace tegula
