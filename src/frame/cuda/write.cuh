// Measures and writes the groups of a dense or sparse payload in shared memory.
#pragma once

#include "frame/cuda/octets.cuh"

namespace tegula::cuda::octets {

// What is written for a symbol. The fields below the head can be summed over an octet.
struct SymbolCode {
  static constexpr uint32_t kPatch = 1 << 8;
  static constexpr uint32_t kTail = 1 << 12;

  __device__ static uint32_t Of(const frame::CodedHeader& header, int rank) {
    const int tail_bits = header.Code().TailBits(rank);
    return tail_bits | (tail_bits != 0 ? kTail : 0) |
           header.Code().Head(rank) << header.shift << 16;
  }
  __device__ static uint32_t TailBits(uint32_t code) { return code % kPatch; }
  __device__ static uint32_t Patches(uint32_t code) { return code % kTail / kPatch; }
  __device__ static uint32_t Tails(uint32_t code) { return code % 0x10000 / kTail; }
};

// By one warp.
__device__ inline void FillCodeTable(const frame::CodedHeader& header, uint32_t* table) {
  const uint32_t own = SymbolCode::Of(header, Lane());
  const uint32_t patch = __shfl_sync(kAllLanes, own, 0) | SymbolCode::kPatch;
  const int symbols = frame::kTopSign >> header.shift;
  for (int i = Lane(); i < symbols / 4; i += kWarpSize) {
    reinterpret_cast<uint4*>(table)[i] = make_uint4(patch, patch, patch, patch);
  }
  __syncwarp();
  table[header.SymbolOf(header.cells[Lane()])] = own;
}

struct CodeBook {
  const uint32_t* table;
  int shift;
  uint32_t stray_mask;
};

// Returns the sum of the codes.
template <int kSize>
__device__ uint32_t LookUp(const Octet<kSize>& octet, const CodeBook& book,
                           uint32_t (&codes)[kOctet]) {
  const int shift = book.shift;
  const uint32_t mask = (frame::kTopMagnitude >> shift << 2) * 0x00010001;
  const auto* const entries = reinterpret_cast<const uint8_t*>(book.table);
#pragma unroll
  for (int i = 0; i < kOctet; i += 2) {
    const uint32_t tops = kSize == 2 ? octet.words[i / 2] : octet.Top(i) | octet.Top(i + 1) << 16;
    const uint32_t offsets = tops >> (shift - 2) & mask;
    codes[i] = *reinterpret_cast<const uint32_t*>(entries + (offsets & 0xFFFF));
    codes[i + 1] = *reinterpret_cast<const uint32_t*>(entries + (offsets >> 16));
  }
  if (kSize == 2 && book.stray_mask != 0) {
#pragma unroll
    for (int i = 0; i < kOctet; ++i) {
      if ((octet.Top(i) & book.stray_mask) != 0) codes[i] |= SymbolCode::kPatch;
    }
  }
  uint32_t sum = 0;
#pragma unroll
  for (const uint32_t code : codes) sum += code;
  return sum;
}

struct GroupSize {
  int tail_bits;
  int tails;
  int patches;
};

// By one warp.
template <int kSize>
__device__ GroupSize MeasureGroup(const uint8_t* values, const frame::Layout& layout,
                                  const CodeBook& book) {
  const int end = layout.GroupStart(WarpInBlock() + 1) / kOctet;
  GroupSize size{};
#pragma unroll 2
  for (int i = layout.GroupStart(WarpInBlock()) / kOctet + Lane(); i < end; i += kWarpSize) {
    uint32_t codes[kOctet];
    const uint32_t sum = LookUp(Octet<kSize>::Load(values, i), book, codes);
    size.tail_bits += SymbolCode::TailBits(sum);
    size.tails += SymbolCode::Tails(sum);
    size.patches += SymbolCode::Patches(sum);
  }
  return {WarpSum(size.tail_bits), WarpSum(size.tails), WarpSum(size.patches)};
}

// Sets the bits of an octet's tails, which start at bit `position` of `words`.
__device__ inline void WriteTails(const uint32_t (&codes)[kOctet], uint32_t tail_bits,
                                  uint32_t position, uint32_t* words) {
  if (tail_bits < 32) {
    uint32_t marks = 1;  // At the start and after each tail.
#pragma unroll
    for (int i = kOctet - 1; i >= 0; --i) marks = __funnelshift_l(0, marks, codes[i]) | 1;
    const uint32_t tails = marks >> 1;
    if (tails != 0) atomicOr(words + position / 32, tails << position % 32);
    const uint32_t spill = __funnelshift_l(tails, 0, position);
    if (spill != 0) atomicOr(words + position / 32 + 1, spill);
    return;
  }
#pragma unroll
  for (const uint32_t code : codes) {
    if (SymbolCode::TailBits(code) == 0) continue;
    position += SymbolCode::TailBits(code);
    atomicOr(words + (position - 1) / 32, 1U << (position - 1) % 32);
  }
}

// By one warp, for a row. Returns the number of its patches.
template <int kSize>
__device__ int WritePatches(const Octet<kSize>& octet, int index, const uint32_t (&codes)[kOctet],
                            int count, frame::Patch* patches) {
  if (!__any_sync(kAllLanes, count != 0)) return 0;
  patches += WarpInclusiveSum(count) - count;
#pragma unroll
  for (int i = 0; i < kOctet; ++i) {
    if (count == 0 || SymbolCode::Patches(codes[i]) == 0) continue;
    *patches++ = {static_cast<uint16_t>(index * kOctet + i), static_cast<uint16_t>(octet.Top(i))};
  }
  return WarpSum(count);
}

// Puts the heads of four codes in place of the symbols of a quad.
__device__ inline void InsertHeads(const uint32_t* codes, uint32_t plain_mask, uint32_t& low,
                                   uint32_t& high) {
  const uint32_t first = __byte_perm(codes[0], codes[1], 0x7362);
  const uint32_t second = __byte_perm(codes[2], codes[3], 0x7362);
  low = __byte_perm(first, second, 0x5410) | (low & __byte_perm(plain_mask, 0, 0x0000));
  high = __byte_perm(first, second, 0x7632) | (high & __byte_perm(plain_mask, 0, 0x1111));
}

// By one warp. `before` sums the earlier groups and `whole` all; the tails' place holds zeros.
template <int kSize>
__device__ void WriteGroup(const uint8_t* values, const frame::Layout& layout, const CodeBook& book,
                           GroupSize before, GroupSize whole, uint8_t* payload) {
  constexpr int kWidth = frame::WidthOf(kSize);
  const auto& header = *reinterpret_cast<const frame::CodedHeader*>(payload);
  const uint32_t plain_mask = header.PlainMask();
  Column columns[kWidth];
#pragma unroll
  for (int byte = 0; byte < kWidth; ++byte) columns[byte] = Column(layout, byte);
  auto* patches = reinterpret_cast<frame::Patch*>(payload + layout.patches_at) + before.patches;
  uint32_t position = 8 * layout.TailsAt(whole.patches) + before.tail_bits;

  const int end = layout.GroupStart(WarpInBlock() + 1) / kOctet;
  for (int first = layout.GroupStart(WarpInBlock()) / kOctet; first < end;
       first += kRows * kRowOctets) {
    bool live[kRows];
    uint32_t codes[kRows][kOctet];
    uint2 planes[kWidth][kRows] = {};
    uint32_t tail_bits = 0;
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const int index = first + row * kRowOctets + Lane();
      live[row] = index < end;
      const auto octet = Octet<kSize>::Load(values, live[row] ? index : 0);
      const uint32_t sum = LookUp(octet, book, codes[row]) * live[row];
      tail_bits += SymbolCode::TailBits(sum) << 16 * row;
      if (whole.patches != 0) {
        patches += WritePatches(octet, index, codes[row], SymbolCode::Patches(sum), patches);
      }
      const Octet<kSize> split = octet.ToPlanes();
#pragma unroll
      for (int byte = 0; byte < kSize; ++byte) {
        planes[byte + kWidth - kSize][row] =
            make_uint2(split.words[2 * byte], split.words[2 * byte + 1]);
      }
      InsertHeads(codes[row], plain_mask, planes[kWidth - 2][row].x, planes[kWidth - 1][row].x);
      InsertHeads(codes[row] + 4, plain_mask, planes[kWidth - 2][row].y, planes[kWidth - 1][row].y);
    }
#pragma unroll
    for (int byte = kWidth - kSize; byte < kWidth; ++byte) {
      columns[byte].Write(planes[byte], live, payload, layout.values / 8, first + Lane());
    }
    const uint32_t through = WarpInclusiveSum(tail_bits);
    const uint32_t totals = __shfl_sync(kAllLanes, through, kWarpSize - 1);
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const auto half = [&](uint32_t pair) { return pair >> 16 * row & 0xFFFF; };
      if (live[row]) {
        WriteTails(codes[row], half(tail_bits), position + half(through - tail_bits),
                   reinterpret_cast<uint32_t*>(payload));
      }
      position += half(totals);
    }
  }
}

}  // namespace tegula::cuda::octets
