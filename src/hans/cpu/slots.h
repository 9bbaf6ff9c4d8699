// The format's steps for all the slots of a tile, as loops that compile to a few vector operations.
#pragma once

#include <cstring>

#include "hans/cpu/kernels.h"

namespace tegula::hans::cpu {

struct TileStep {
  SlotBytes widths;
  SlotBytes flushes;  // 1 where the slot has a data row.
  int rows;           // With the width row.
};

inline constexpr SlotBytes kOnes = [] {
  SlotBytes ones;
  ones.fill(1);
  return ones;
}();

inline bool AnyBelow(const SlotBytes& values, const SlotBytes& limits) {
  uint8_t any = 0;
  for (int slot = 0; slot < kSlots; ++slot) any |= values[slot] < limits[slot];
  return any != 0;
}

// `row` if `flushes` is 1 and `held` if it is 0, in a form that compilers do not make a branch.
template <class Byte>
[[gnu::always_inline]] inline Byte* PickAddress(uint8_t flushes, Byte* row, Byte* held) {
  const auto base = reinterpret_cast<uintptr_t>(held);
  return reinterpret_cast<Byte*>(base + flushes * (reinterpret_cast<uintptr_t>(row) - base));
}

// Moves `bits` past a tile.
[[gnu::always_inline]] inline TileStep StepForward(const SlotBytes& widths, SlotBytes& bits) {
  TileStep step{widths};
  uint8_t rows = 1;
  for (int slot = 0; slot < kSlots; ++slot) {
    step.flushes[slot] = Flushes(bits[slot], step.widths[slot]);
    bits[slot] = BitsAfter(bits[slot], step.widths[slot]);
    rows += step.flushes[slot];
  }
  step.rows = rows;
  return step;
}

// Moves `bits` back before a tile that is not the first of its core.
[[gnu::always_inline]] inline TileStep StepBack(const SlotBytes& widths, SlotBytes& bits) {
  TileStep step{widths};
  uint8_t rows = 1;
  for (int slot = 0; slot < kSlots; ++slot) {
    step.flushes[slot] = Flushed(bits[slot], step.widths[slot]);
    bits[slot] = BitsBefore(bits[slot], step.widths[slot]);
    rows += step.flushes[slot];
  }
  step.rows = rows;
  return step;
}

// Reads and checks the tile that ends at row `end`, and moves `end` and `bits` back before it.
[[gnu::always_inline]] inline Fault ReadTile(const std::byte* rows, int64_t& end, int64_t groups,
                                             bool first_of_core, SlotBytes& bits, TileStep& step) {
  if (end == 0) return Fault::kRows;
  uint16_t words[kSlots];
  std::memcpy(words, rows + (end - 1) * kRowBytes, kRowBytes);
  SlotBytes widths;
  uint16_t invalid = 0;
  for (uint16_t slot = 0; slot < kSlots; ++slot) {
    invalid |= !IsValidWidth(words[slot], slot < static_cast<uint16_t>(groups));
    widths[slot] = words[slot];
  }
  if (invalid != 0) return Fault::kWidth;
  if (first_of_core && bits != widths) return Fault::kRows;
  step = first_of_core ? TileStep{widths, {}, 1} : StepBack(widths, bits);
  end -= step.rows;
  return end < 0 ? Fault::kRows : Fault::kNone;
}

}  // namespace tegula::hans::cpu
