// Lets kernels treat a tensor as whole groups, though its last one may be short.
#pragma once

#include <cstring>

#include "hans/cpu/kernels.h"

namespace tegula::hans::cpu {

// Stands in for the tile that holds the short group.
class EdgeTile {
 public:
  const std::byte* ToRead(const Input& input, Run tile) {
    const std::byte* const start = Start(input, tile);
    if (IsWhole(input, tile)) return start;
    const int64_t present = PresentBytes(input, tile);
    std::memcpy(bytes_, start, present);
    for (int64_t at = present; at < tile.groups * kLanes * input.size; ++at) {
      bytes_[at] = bytes_[at - input.size];
    }
    return bytes_;
  }

  std::byte* ToWrite(const Output& output, Run tile) {
    return IsWhole(output, tile) ? Start(output, tile) : bytes_;
  }

  // Follows the writes.
  void Commit(const Output& output, Run tile) const {
    if (!IsWhole(output, tile))
      std::memcpy(Start(output, tile), bytes_, PresentBytes(output, tile));
  }

 private:
  template <class Byte>
  static Byte* Start(const Elements<Byte>& elements, Run tile) {
    return elements.data + tile.first * kLanes * elements.size;
  }
  template <class Byte>
  static bool IsWhole(const Elements<Byte>& elements, Run tile) {
    return (tile.first + tile.groups) * kLanes <= elements.count;
  }
  template <class Byte>
  static int64_t PresentBytes(const Elements<Byte>& elements, Run tile) {
    return (elements.count - tile.first * kLanes) * elements.size;
  }

  alignas(64) std::byte bytes_[kTileElements * 4];
};

}  // namespace tegula::hans::cpu
