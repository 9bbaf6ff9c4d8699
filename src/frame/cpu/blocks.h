// Coding one block on one thread.
#pragma once

#include <cstddef>
#include <cstdint>

#include "frame/choices.h"
#include "frame/format.h"

namespace tegula::cpu {

// Vector stores may run so far past what they mean to write.
inline constexpr int kBlockSlack = 256;

// The two highest planes of a block's values. Values of one byte have no `low`.
struct Tops {
  const uint8_t* low;
  const uint8_t* high;

  uint16_t operator[](int i) const { return high[i] << 8 | (low != nullptr ? low[i] : 0); }
};

// Blocks are coded as planes: plane b holds byte b of every value. Nothing is kept of the low
// plane of one-byte elements, so it may hold anything.
struct BlockScratch {
  static constexpr int PlaneStride(int element_size) {
    return frame::kBlockBytes / element_size + kBlockSlack;
  }
  uint8_t* Plane(int element_size, int byte) { return planes + byte * PlaneStride(element_size); }
  Tops TopsOf(int element_size) {
    const int width = frame::WidthOf(element_size);
    return {element_size == 1 ? nullptr : Plane(element_size, width - 2),
            Plane(element_size, width - 1)};
  }

  alignas(64) uint8_t planes[2 * (frame::kBlockBytes + kBlockSlack)];
  alignas(64) uint8_t tails[frame::kBlockBytes + kBlockSlack];  // A byte for each tail or value.
  alignas(64) uint8_t bitmap[frame::kBlockBytes / 8];
};

// XXH3-64 of the bytes, extended with zeros to kMinHashedBytes.
uint64_t HashBytes(const std::byte* bytes, int size);

// Makes the choices of frame/choices.h for values that are padded to a batch.
frame::CodedHeader ChooseCode(const frame::Outline& outline, int element_size, Tops tops);

struct EncodedBlock {
  frame::Kind kind;
  int size;
};

// `payload` has room for the block's `bytes` and kBlockSlack more.
EncodedBlock EncodeBlock(frame::ElementType type, const std::byte* elements, int bytes,
                         std::byte* payload, BlockScratch& scratch);

// Reads nothing outside the payload, whatever it holds.
frame::Fault DecodeBlock(frame::Kind kind, const std::byte* payload, int size, int element_size,
                         std::byte* elements, int bytes, BlockScratch& scratch);

}  // namespace tegula::cpu
