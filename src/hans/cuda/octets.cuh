// Loads, stores, splits and joins a thread's eight elements.
#pragma once

#include <cuda_runtime.h>

#include "hans/backends.h"
#include "hans/cuda/plan.h"

namespace tegula::hans::cuda {

template <int kSize>
using Octet = Words<2 * kSize>;
template <int kSize>
using Mantissa = Words<2 * (kSize - 1)>;
using Symbols = Words<2>;

template <class T>
__device__ inline bool IsAlignedFor(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % alignof(T) == 0;
}

template <class T>
__device__ inline uint32_t ByteOf(const T& words, int index) {
  return __byte_perm(words.at[index / 4], 0, 0x4440 + index % 4);
}

// Entry `index` of an array at any address.
template <class T>
__device__ inline T LoadEntry(const std::byte* array, uint32_t index) {
  if (IsAlignedFor<T>(array)) return reinterpret_cast<const T*>(array)[index];
  T words{};
#pragma unroll
  for (size_t i = 0; i < sizeof(T); ++i) {
    words.at[i / 4] |= static_cast<uint32_t>(array[index * sizeof(T) + i]) << i % 4 * 8;
  }
  return words;
}

// Writes the first `bytes` of an entry, one at a time.
template <class T>
__device__ inline void StoreBytes(const T& words, std::byte* to, int64_t bytes) {
#pragma unroll
  for (int i = 0; i < static_cast<int>(sizeof(T)); ++i) {
    if (i < bytes) to[i] = static_cast<std::byte>(ByteOf(words, i));
  }
}

template <class T>
__device__ inline void StoreEntry(const T& words, std::byte* array, uint32_t index) {
  if (IsAlignedFor<T>(array)) {
    reinterpret_cast<T*>(array)[index] = words;
  } else {
    StoreBytes(words, array + index * sizeof(T), sizeof(T));
  }
}

// The octets below this are whole and aligned.
template <class Byte>
__device__ inline uint32_t PlainOctets(const Elements<Byte>& elements) {
  return IsAlignedFor<Lanes>(elements.data) ? static_cast<uint32_t>(elements.count) / kOctetLanes
                                            : 0;
}

// Past the end of the input, the last element repeats.
template <int kSize>
__device__ inline Octet<kSize> LoadOctet(const Input& input, uint32_t index) {
  if (index < PlainOctets(input)) return reinterpret_cast<const Octet<kSize>*>(input.data)[index];
  Octet<kSize> octet{};
#pragma unroll
  for (int i = 0; i < kOctetLanes * kSize; ++i) {
    const size_t element =
        min(index * kOctetLanes + i / kSize, static_cast<uint32_t>(input.count - 1));
    octet.at[i / 4] |= static_cast<uint32_t>(input.data[element * kSize + i % kSize]) << i % 4 * 8;
  }
  return octet;
}

template <int kSize>
__device__ inline void StoreOctet(const Octet<kSize>& octet, const Output& output, uint32_t index) {
  if (index < PlainOctets(output)) {
    reinterpret_cast<Octet<kSize>*>(output.data)[index] = octet;
    return;
  }
  const int64_t left = output.count - index * kOctetLanes;
  if (left > 0) StoreBytes(octet, output.data + index * sizeof octet, left * kSize);
}

template <int kSize>
__device__ inline uint32_t SymbolOf(const Octet<kSize>& octet, int lane) {
  return ByteOf(octet, lane * kSize + kSize - 1);
}

template <int kSize>
__device__ inline Lanes RanksOf(const Octet<kSize>& octet, const ByteTable& table) {
  Lanes ranks;
#pragma unroll
  for (int i = 0; i < kOctetLanes / 2; ++i) {
    ranks.at[i] = table.entries[SymbolOf<kSize>(octet, 2 * i)] +
                  (table.entries[SymbolOf<kSize>(octet, 2 * i + 1)] << kWordBits);
  }
  return ranks;
}

// The low bytes of four words.
__device__ inline uint32_t PackBytes(uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
  return __byte_perm(__byte_perm(a, b, 0x40), __byte_perm(c, d, 0x40), 0x5410);
}

template <int kSize>
__device__ inline Symbols SymbolsOf(const Octet<kSize>& octet) {
  const auto four = [&](int lane) {
    return PackBytes(SymbolOf<kSize>(octet, lane), SymbolOf<kSize>(octet, lane + 1),
                     SymbolOf<kSize>(octet, lane + 2), SymbolOf<kSize>(octet, lane + 3));
  };
  return {{four(0), four(4)}};
}

__device__ inline Symbols SymbolsOf(const Lanes& ranks, const ByteTable& table) {
  const auto four = [&](uint32_t low, uint32_t high) {
    return PackBytes(table.entries[low & 0xFF], table.entries[low >> kWordBits],
                     table.entries[high & 0xFF], table.entries[high >> kWordBits]);
  };
  return {{four(ranks.at[0], ranks.at[1]), four(ranks.at[2], ranks.at[3])}};
}

template <int kSize>
__device__ inline Mantissa<kSize> MantissaOf(const Octet<kSize>& octet) {
  Mantissa<kSize> mantissa;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const uint32_t* const from = octet.at + half * kSize;
    uint32_t* const to = mantissa.at + half * (kSize - 1);
    if constexpr (kSize == 2) {
      to[0] = __byte_perm(from[0], from[1], 0x6420);
    } else {
      to[0] = __byte_perm(from[0], from[1], 0x4210);
      to[1] = __byte_perm(from[1], from[2], 0x5421);
      to[2] = __byte_perm(from[2], from[3], 0x6542);
    }
  }
  return mantissa;
}

template <int kSize>
__device__ inline Octet<kSize> JoinOctet(const Mantissa<kSize>& mantissa, const Symbols& symbols) {
  Octet<kSize> octet;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const uint32_t* const from = mantissa.at + half * (kSize - 1);
    const uint32_t top = symbols.at[half];
    uint32_t* const to = octet.at + half * kSize;
    if constexpr (kSize == 2) {
      to[0] = __byte_perm(from[0], top, 0x5140);
      to[1] = __byte_perm(from[0], top, 0x7362);
    } else {
      to[0] = __byte_perm(from[0], top, 0x4210);
      to[1] = __byte_perm(__byte_perm(from[0], from[1], 0x543), top, 0x5210);
      to[2] = __byte_perm(__byte_perm(from[1], from[2], 0x432), top, 0x6210);
      to[3] = __byte_perm(from[2], top, 0x7321);
    }
  }
  return octet;
}

// Applies `fn` to each pair of lanes.
template <class Fn, class... All>
__device__ inline Lanes MapPairs(const Fn& fn, const All&... lanes) {
  return {{fn(lanes.at[0]...), fn(lanes.at[1]...), fn(lanes.at[2]...), fn(lanes.at[3]...)}};
}

// Reads a stream, which may start at any address. The header before it and the bit counts at its
// end make it safe to read the aligned words around a row.
class RowReader {
 public:
  // A load in flight, which nothing has yet waited for.
  struct Fetched {
    uint32_t at[5];
  };

  __device__ RowReader(const std::byte* fixed, const Stream& stream)
      : rows_(fixed + stream.offset), trailer_row_(stream.rows) {}

  __device__ Fetched Fetch(int row, int octet) const {
    const std::byte* const from = rows_ + (int64_t{row} * kGroupOctets + octet) * sizeof(Lanes);
    if (IsAlignedFor<Lanes>(rows_)) {
      const Lanes lanes = *reinterpret_cast<const Lanes*>(from);
      return {{lanes.at[0], lanes.at[1], lanes.at[2], lanes.at[3], 0}};
    }
    const auto* const words = reinterpret_cast<const uint32_t*>(from - Skew());
    return {{words[0], words[1], words[2], words[3], words[4]}};
  }

  __device__ Lanes Finish(const Fetched& words) const {
    const auto word = [&](int i) {
      return __funnelshift_r(words.at[i], words.at[i + 1], 8 * Skew());
    };
    return {{word(0), word(1), word(2), word(3)}};
  }

  __device__ Lanes Read(int row, int octet) const { return Finish(Fetch(row, octet)); }

  __device__ Lanes TrailerLanes(int slot, int octet) const {
    return Read(trailer_row_ + slot, octet);
  }
  __device__ uint32_t TrailerBits(int slot) const { return Number<4>(trailer_row_ + kSlots, slot); }
  __device__ uint16_t Width(int row, int slot) const { return Number<2>(row, slot); }

 private:
  __device__ uint32_t Skew() const { return reinterpret_cast<uintptr_t>(rows_) % 4; }

  template <int kBytes>
  __device__ uint32_t Number(int row, int index) const {
    const std::byte* const from = rows_ + int64_t{row} * kRowBytes + index * kBytes;
    uint32_t number = 0;
#pragma unroll
    for (int i = 0; i < kBytes; ++i) number |= static_cast<uint32_t>(from[i]) << 8 * i;
    return number;
  }

  const std::byte* rows_;
  int trailer_row_;
};

}  // namespace tegula::hans::cuda
