#include <gtest/gtest.h>

#include <algorithm>

#include "core/message.h"
#include "moves/checks.h"
#include "tegula/broadcast.h"

namespace tegula::testing {
namespace {

int64_t Up(int64_t value, int64_t multiple) { return (value + multiple - 1) / multiple * multiple; }

// Calls pair(ND position, blocked position) for every element of a tensor of `shape`.
template <class Pair>
void ForEachElement(Layout layout, const Dims& shape, int64_t c0, const Pair& pair) {
  const bool nz = layout == Layout::kNz;
  const int64_t rows = shape[shape.size() - 2];
  const int64_t cols = shape[shape.size() - 1];
  const int64_t rp = Up(rows, nz ? 16 : c0);
  const int64_t cp = Up(cols, nz ? c0 : 16);
  for (int64_t b = 0, i = 0, count = ElementCount(shape); i < count; ++b) {
    for (int64_t r = 0; r < rows; ++r) {
      for (int64_t c = 0; c < cols; ++c) {
        pair(i++, b * rp * cp + (nz ? c / c0 * rp * c0 + r * c0 + c % c0
                                    : r / c0 * cp * c0 + c * c0 + r % c0));
      }
    }
  }
}

// Copies elements between two dense tensors.
auto Mover(const HostTensor& from, HostTensor& to) {
  return [size = SizeOf(from.dtype), source = from.storage.data(), target = to.storage.data()](
             int64_t i, int64_t j) { std::copy_n(source + i * size, size, target + j * size); };
}

HostTensor TileReference(TileCopy copy, const HostTensor& source, const Tile& t, int64_t c0) {
  const int64_t count = copy == TileCopy::kNdToNd ? t.n_actual * t.d_actual : t.n_ceil * t.d_ceil;
  HostTensor tile = HostTensor::Dense(source.dtype, {count});
  const auto move = Mover(source, tile);
  if (copy == TileCopy::kNzToNz) {
    for (int64_t i = 0; i < count; ++i)
      move(t.offset + i / (t.n_ceil * c0) * t.n_val * c0 + i % (t.n_ceil * c0), i);
    return tile;
  }
  for (int64_t r = 0; r < t.n_actual; ++r) {
    for (int64_t c = 0; c < t.d_actual; ++c) {
      move(t.offset + r * t.d_val + c, copy == TileCopy::kNdToNd ? r * t.d_actual + c
                                       : copy == TileCopy::kNdToNz
                                           ? c / c0 * t.n_ceil * c0 + r * c0 + c % c0
                                           : r / c0 * t.d_ceil * c0 + c * c0 + r % c0);
    }
  }
  return tile;
}

}  // namespace

void CheckBroadcastTo(const HostTensor& input, const Dims& shape, Placement placement) {
  SCOPED_TRACE(
      Concat("broadcast ", NameOf(input.dtype), input.shape, input.strides, " to ", shape));
  const Uploaded source(input);
  ExpectOutput(Expanded(input, shape), placement, true,
               [&](const TensorView& output, const Context& context) {
                 BroadcastTo(source.view(), output, context);
               });
}

Dims StorageShape(Layout layout, const Dims& shape, int64_t c0) {
  const int64_t rows = shape[shape.size() - 2];
  const int64_t cols = shape[shape.size() - 1];
  const bool nz = layout == Layout::kNz;
  Dims storage(shape.begin(), shape.size() - 2);
  for (const int64_t extent :
       {Up(nz ? cols : rows, c0) / c0, Up(nz ? rows : cols, 16) / 16, int64_t{16}, c0}) {
    storage.push_back(extent);
  }
  return storage;
}

void CheckToLayout(Layout layout, const HostTensor& input, int64_t c0, Placement placement) {
  SCOPED_TRACE(Concat(layout == Layout::kNz ? "to_nz " : "to_zn ", NameOf(input.dtype), input.shape,
                      input.strides, " C0 ", c0));
  HostTensor expected = HostTensor::Dense(input.dtype, StorageShape(layout, input.shape, c0));
  EXPECT_EQ(BlockedShape(layout, input.shape, input.dtype, c0), expected.shape);
  const HostTensor dense = Expanded(input, input.shape);
  ForEachElement(layout, input.shape, c0, Mover(dense, expected));
  const Uploaded source(input);
  ExpectOutput(expected, placement, true, [&](const TensorView& output, const Context& context) {
    (layout == Layout::kNz ? ToNz : ToZn)(source.view(), output, context);
  });
}

void CheckFromLayout(Layout layout, const HostTensor& blocked, const Dims& shape,
                     Placement placement) {
  SCOPED_TRACE(Concat(layout == Layout::kNz ? "from_nz " : "from_zn ", NameOf(blocked.dtype),
                      blocked.shape, blocked.strides, " to ", shape));
  HostTensor expected = HostTensor::Dense(blocked.dtype, shape);
  const HostTensor dense = Expanded(blocked, blocked.shape);
  const auto move = Mover(dense, expected);
  ForEachElement(layout, shape, blocked.shape[blocked.shape.size() - 1],
                 [&](int64_t plain, int64_t stored) { move(stored, plain); });
  const Uploaded source(blocked);
  ExpectOutput(expected, placement, true, [&](const TensorView& output, const Context& context) {
    (layout == Layout::kNz ? FromNz : FromZn)(source.view(), output, context);
  });
}

void CheckTileCopy(TileCopy copy, const HostTensor& source, const Tile& tile, Placement placement) {
  const int64_t c0 = tile.c0.value_or(0);
  SCOPED_TRACE(Concat("tile copy ", static_cast<int>(copy), ' ', NameOf(source.dtype),
                      Dims{tile.n_actual, tile.n_ceil, tile.n_val, tile.d_actual, tile.d_ceil,
                           tile.d_val, tile.offset, c0}));
  const Uploaded uploaded(source);
  ExpectOutput(TileReference(copy, source, tile, c0), placement, true,
               [&](const TensorView& output, const Context& context) {
                 CopyTile(copy, uploaded.view(), tile, output, context);
               });
}

}  // namespace tegula::testing
