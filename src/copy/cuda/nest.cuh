// A strided tensor as a kernel sees it: one sequence of elements, read and written in chunks.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "copy/cuda/divisor.cuh"
#include "copy/cuda/words.cuh"
#include "copy/plan.h"
#include "copy/strided.h"
#include "runtime/cuda/stream.h"

namespace tegula::cuda {

// Enough blocks for `threads`. A kernel that may need more than a grid holds must loop.
inline Grid GridFor(int64_t threads) {
  return {std::min(DivCeil(threads, kMoveBlockThreads), kMaxBlocks), kMoveBlockThreads};
}

// How many items a thread takes: up to `most`, which spreads the cost of its start, once the card
// is full.
inline int64_t ItemsPerThread(int64_t items, int64_t most) {
  constexpr int64_t kThreadsToFill = kPlannedMultiprocessors * 1024;
  return std::clamp<int64_t>(items / kThreadsToFill, 1, most);
}

inline Grid LoopingGridFor(int64_t items, int64_t most_per_thread) {
  return GridFor(DivCeil(items, ItemsPerThread(items, most_per_thread)));
}

struct Place {
  int64_t offset;  // Bytes.
  int64_t left;    // Steps along the innermost axis, this one included.
};

// Kernels take it in a __grid_constant__ parameter, where a loop can index its arrays.
template <class Byte>
struct Nest {
  static constexpr int kMaxAxes = kMaxRank + 1;  // An element may be split into an axis of its own.

  Byte* data = nullptr;
  Bounds bounds;
  int rank = 0;
  int64_t strides[kMaxAxes] = {};  // Innermost first.
  Divisor extents[kMaxAxes];

  Nest() = default;

  // `tensor` is not empty.
  explicit Nest(const Strided<Byte>& tensor) : data(tensor.data) {
    const auto address = reinterpret_cast<uintptr_t>(data);
    const Reach reach = tensor.Bounds();
    bounds = {address + reach.begin, address + reach.end};
    for (int i = tensor.axes.rank() - 1; i >= 0; --i)
      AddOuterAxis(tensor.axes[i].extent, tensor.axes[i].in_stride);
  }

  void AddOuterAxis(int64_t extent, int64_t stride) {
    strides[rank] = stride;
    extents[rank++] = Divisor(extent);
  }

  __device__ Place Locate(int64_t position) const {
    if (rank == 1) return {position * strides[0], extents[0].value() - position};
    const int64_t index = extents[0].Split(position);
    int64_t offset = index * strides[0];
#pragma unroll 1
    for (int i = 1; i < rank - 1; ++i) offset += extents[i].Split(position) * strides[i];
    return {offset + position * strides[rank - 1], extents[0].value() - index};
  }

  __device__ Byte* At(int64_t position) const { return data + Locate(position).offset; }
};

using SourceNest = Nest<const std::byte>;
using TargetNest = Nest<std::byte>;

// `count` elements from `position` on, whatever the strides. What follows them is unspecified.
template <int kSize, int kChunks = 1>
__device__ inline Words<kChunks> LoadElements(const SourceNest& nest, int64_t position, int count) {
  Place place = nest.Locate(position);
  if (place.left >= count) {
    const std::byte* const from = nest.data + place.offset;
    if (nest.strides[0] == kSize) return LoadBytes<kChunks>(from, count * kSize, nest.bounds);
    if (nest.strides[0] == 0) return Splat<kSize, kChunks>(LoadElement<kSize>(from));
  }
  Words<kChunks> words;
#pragma unroll 1
  for (int i = 0; i < kChunks * kChunkBytes / kSize; ++i) {
    if (place.left == 0 && i < count) place = nest.Locate(position + i);
    words.template Push<kSize>(i < count ? LoadElement<kSize>(nest.data + place.offset) : 0);
    place = {place.offset + nest.strides[0], place.left - 1};
  }
  return words;
}

// Writes the first `count` elements of `words`, and nothing else.
template <int kSize>
__device__ inline void StoreElements(const TargetNest& nest, int64_t position, int count,
                                     Words<> words) {
  Place place = nest.Locate(position);
  if (count * kSize == kChunkBytes && place.left >= count && nest.strides[0] == kSize &&
      ChunkOffset(nest.data + place.offset) == 0) {
    return words.Write<kChunkBytes>(0, nest.data + place.offset);
  }
#pragma unroll 1
  for (int i = 0; i < count; ++i) {
    if (place.left == 0) place = nest.Locate(position + i);
    words.Write<kSize>(0, nest.data + place.offset);
    words.Push<kSize>();
    place = {place.offset + nest.strides[0], place.left - 1};
  }
}

// Calls `fn` with an integral constant for `size`, a power of two up to 16.
template <int kSize = 1, class Fn>
void WithAccessSize(int64_t size, const Fn& fn) {
  if constexpr (kSize < kChunkBytes) {
    if (size > kSize) return WithAccessSize<2 * kSize>(size, fn);
  }
  fn(std::integral_constant<int, kSize>());
}

}  // namespace tegula::cuda
