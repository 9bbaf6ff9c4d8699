// The card's scratch, whose size every build can tell.
#pragma once

#include "core/workspace.h"
#include "frame/format.h"

namespace tegula::cuda {

using FrameWord = unsigned long long;  // The 64-bit type that CUDA has atomics for.

// A word for each block's size and later its end, and one that counts the blocks started.
inline FrameWord* TakeBlockStates(Carver& carver, const frame::Geometry& geometry) {
  return carver.Take<FrameWord>(geometry.Blocks() + 1);
}

inline FrameWord* TakeVerdict(Carver& carver) { return carver.Take<FrameWord>(1); }

inline size_t EncodeFrameWorkspace(const frame::Geometry& geometry) {
  Carver carver;
  TakeBlockStates(carver, geometry);
  return carver.bytes();
}

inline size_t DecodeFrameWorkspace() {
  Carver carver;
  TakeVerdict(carver);
  return carver.bytes();
}

}  // namespace tegula::cuda
