// A thread block codes one block of a frame, a warp one group, and a lane eight adjacent values
// of each row: an octet. It works on four bytes at a time, a quad.
#pragma once

#include <cuda_pipeline.h>
#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "frame/format.h"
#include "runtime/cuda/warp.cuh"

namespace tegula::cuda::octets {

inline constexpr int kThreads = frame::kGroups * kWarpSize;
inline constexpr int kOctet = 8;
inline constexpr int kRowOctets = frame::kRow / kOctet;
inline constexpr int kVector = sizeof(uint4);
inline constexpr uint32_t kOnes = 0x01010101;
static_assert(kRowOctets == kWarpSize && frame::kCells == kWarpSize);

// Rows are taken in pairs, so that one scan of 16-bit halves serves both.
inline constexpr int kRows = 2;

__device__ inline int Thread() { return static_cast<int>(threadIdx.x); }

__device__ inline bool IsAligned(const void* address, int alignment) {
  return (reinterpret_cast<uintptr_t>(address) & (alignment - 1)) == 0;
}

// Eight elements, or their planes: words 2b and 2b + 1 then hold byte b of each.
template <int kSize>
struct Octet {
  uint32_t words[2 * kSize];

  __device__ static Octet Load(const void* start, int index) {
    Octet octet;
    if constexpr (kSize == 1) {
      const uint2 v = static_cast<const uint2*>(start)[index];
      octet.words[0] = v.x, octet.words[1] = v.y;
    }
#pragma unroll
    for (int i = 0; i < kSize / 2; ++i) {
      const uint4 v = static_cast<const uint4*>(start)[index * (kSize / 2) + i];
      uint32_t* const to = octet.words + 4 * i;
      to[0] = v.x, to[1] = v.y, to[2] = v.z, to[3] = v.w;
    }
    return octet;
  }

  __device__ void Store(void* start, int index) const {
    if constexpr (kSize == 1) static_cast<uint2*>(start)[index] = make_uint2(words[0], words[1]);
#pragma unroll
    for (int i = 0; i < kSize / 2; ++i) {
      const uint32_t* const from = words + 4 * i;
      static_cast<uint4*>(start)[index * (kSize / 2) + i] =
          make_uint4(from[0], from[1], from[2], from[3]);
    }
  }

  __device__ uint64_t Element(int i) const {
    if constexpr (kSize == 8) return words[2 * i] | uint64_t{words[2 * i + 1]} << 32;
    return words[i * kSize / 4] >> (8 * i * kSize % 32) & (~0U >> (32 - 8 * kSize) % 32);
  }

  // The element must be zero so far.
  __device__ void SetElement(int i, uint64_t bits) {
    words[i * kSize / 4] |= static_cast<uint32_t>(bits) << (8 * i * kSize % 32);
    if constexpr (kSize == 8) words[2 * i + 1] = bits >> 32;
  }

  __device__ uint32_t Top(int i) const {
    return kSize == 1 ? Element(i) << 8 : Element(i) >> frame::BitsBelowTop(kSize);
  }

  __device__ Octet ToPlanes() const {
    Octet v = *this;
#pragma unroll
    for (int round = 1; round < kSize; round *= 2) {
      const Octet old = v;
#pragma unroll
      for (int i = 0; i < kSize; ++i) {
        v.words[i] = __byte_perm(old.words[2 * i], old.words[2 * i + 1], 0x6420);
        v.words[i + kSize] = __byte_perm(old.words[2 * i], old.words[2 * i + 1], 0x7531);
      }
    }
    return v;
  }

  __device__ Octet ToElements() const {
    Octet v = *this;
#pragma unroll
    for (int round = 1; round < kSize; round *= 2) {
      const Octet old = v;
#pragma unroll
      for (int i = 0; i < kSize; ++i) {
        v.words[2 * i] = __byte_perm(old.words[i], old.words[i + kSize], 0x5140);
        v.words[2 * i + 1] = __byte_perm(old.words[i], old.words[i + kSize], 0x7362);
      }
    }
    return v;
  }
};

// The stored bits of one byte of every value: whole bytes if all eight are stored, or else a plane
// of bits for each. Holds no address, so that accesses are known to be to shared memory.
class Column {
 public:
  Column() = default;
  __device__ Column(const frame::Layout& layout, int byte)
      : start_(layout.ColumnAt(byte)), bits_(layout.ColumnBits(byte)) {}

  // Reads an octet and the one a row after it, which may lie past the column.
  __device__ void Read(const uint8_t* payload, int plane_bytes, int octet,
                       uint2 (&bytes)[kRows]) const {
    constexpr uint32_t kSpreadNibble = 0x00204081;
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      bytes[row] = bits_ == 0xFF
                       ? reinterpret_cast<const uint2*>(payload + start_)[octet + row * kRowOctets]
                       : make_uint2(0, 0);
    }
    if (bits_ == 0xFF) return;
    int at = start_ + octet;
#pragma unroll 1
    for (uint32_t rest = bits_; rest != 0; at += plane_bytes) {
      const uint32_t bit = rest & -rest;
      rest -= bit;
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        const uint32_t flags = payload[at + row * kRowOctets];
        bytes[row].x += ((flags & 15) * kSpreadNibble & kOnes) * bit;
        bytes[row].y += ((flags >> 4) * kSpreadNibble & kOnes) * bit;
      }
    }
  }

  __device__ void Write(const uint2 (&bytes)[kRows], const bool (&live)[kRows], uint8_t* payload,
                        int plane_bytes, int octet) const {
    if (bits_ == 0xFF) {
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        if (live[row])
          reinterpret_cast<uint2*>(payload + start_)[octet + row * kRowOctets] = bytes[row];
      }
      return;
    }
    int at = start_ + octet;
#pragma unroll 1
    for (uint32_t rest = bits_; rest != 0; rest &= rest - 1, at += plane_bytes) {
      const int bit = __ffs(rest) - 1;
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        const uint32_t flags = __dp4a(bytes[row].x & kOnes << bit, 0x08040201U,
                                      __dp4a(bytes[row].y & kOnes << bit, 0x80402010U, 0U));
        if (live[row]) payload[at + row * kRowOctets] = flags >> bit;
      }
    }
  }

 private:
  int start_;
  uint32_t bits_;
};

// Starts copying whole vectors to shared memory. AwaitVectors ends it.
__device__ inline void StartVectors(uint8_t* to, const std::byte* from, int bytes) {
  for (int i = Thread() * kVector; i + kVector <= bytes; i += kThreads * kVector) {
    __pipeline_memcpy_async(to + i, from + i, kVector);
  }
}

__device__ inline void AwaitVectors() {
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
}

// From shared memory to an address of any alignment.
__device__ inline void CopyOut(std::byte* to, const uint8_t* from, int bytes) {
  const int vectors = IsAligned(to, kVector) ? bytes / kVector : 0;
#pragma unroll 2
  for (int i = Thread(); i < vectors; i += kThreads) {
    reinterpret_cast<uint4*>(to)[i] = reinterpret_cast<const uint4*>(from)[i];
  }
#pragma unroll 1
  for (int i = vectors * kVector + Thread(); i < bytes; i += kThreads) to[i] = std::byte{from[i]};
}

// Device code reads memory of unknown alignment byte by byte, so the usual case is told apart.
template <class T>
__device__ inline T LoadAnywhere(const std::byte* from) {
  if (IsAligned(from, alignof(T))) return *reinterpret_cast<const T*>(from);
  T value;
  memcpy(&value, from, sizeof value);
  return value;
}

template <int kSize>
using Bits = std::conditional_t<
    kSize == 1, uint8_t,
    std::conditional_t<kSize == 2, uint16_t, std::conditional_t<kSize == 4, uint32_t, uint64_t>>>;

}  // namespace tegula::cuda::octets
