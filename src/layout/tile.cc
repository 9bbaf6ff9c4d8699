// The entry of the four tile copies. Each is a strided copy, or a packing with its own padding.
#include <algorithm>
#include <initializer_list>
#include <iterator>

#include "core/checks.h"
#include "core/message.h"
#include "layout/strips.h"
#include "tegula/broadcast.h"
#include "tegula/layout.h"

namespace tegula {
namespace {

constexpr std::string_view kCall = "copy_tile";

// In the order of TileCopy.
constexpr std::string_view kCopyNames[] = {"nd_to_nd", "nz_to_nz", "nd_to_nz", "nd_to_zn"};

// Keeps strides in bytes within 64 bits.
constexpr int64_t kMaxExtent = int64_t{1} << 48;

struct Field {
  std::string_view name;
  int64_t value;
};

// Each field is at least the one before it, and the first at least 0.
void CheckAscending(std::initializer_list<Field> fields) {
  Field least{"", 0};
  for (const Field& field : fields) {
    if (field.value < 0 || field.value > kMaxExtent) {
      Fail(kCall, field.name, " is ", field.value, "; pass from 0 to 2^48");
    }
    if (field.value < least.value) {
      Fail(kCall, field.name, " is ", field.value, ", but ", least.name, " is ", least.value,
           "; pass ", least.value, " or more");
    }
    least = field;
  }
}

void CheckWholeBlocks(const Field& field, int64_t c0) {
  if (field.value % c0 != 0) {
    Fail(kCall, field.name, " is ", field.value, "; pass a multiple of C0, which is ", c0);
  }
}

// Returns C0.
int64_t CheckTile(TileCopy copy, const Tile& tile, DType dtype) {
  if (static_cast<size_t>(copy) >= std::size(kCopyNames)) {
    Fail(kCall, "the kind is ", static_cast<int>(copy), "; pass one from 0 to 3");
  }
  const int64_t c0 = ResolveBlockWidth(kCall, tile.c0, dtype);
  const Field n_actual{"n_actual", tile.n_actual};
  const Field n_ceil{"n_ceil", tile.n_ceil};
  const Field d_actual{"d_actual", tile.d_actual};
  const Field d_ceil{"d_ceil", tile.d_ceil};
  CheckAscending({{"offset", tile.offset}});
  if (copy == TileCopy::kNzToNz) {
    CheckAscending({n_ceil, {"n_val", tile.n_val}});
    CheckWholeBlocks({"offset", tile.offset}, c0);
  } else {
    CheckAscending({d_actual, {"d_val", tile.d_val}});
  }
  if (copy == TileCopy::kNdToNd) {
    CheckAscending({n_actual});
    return c0;
  }
  CheckAscending({n_actual, n_ceil});
  CheckAscending({d_actual, d_ceil});
  CheckWholeBlocks(copy == TileCopy::kNdToZn ? n_ceil : d_ceil, c0);
  return c0;
}

// The elements that the copy reads, with no address yet.
ConstTensorView TileView(TileCopy copy, const Tile& tile, DType dtype, int64_t c0) {
  const int64_t size = SizeOf(dtype);
  if (copy != TileCopy::kNzToNz) {
    return {nullptr, dtype, {tile.n_actual, tile.d_actual}, {tile.d_val * size, size}};
  }
  return {nullptr, dtype, {tile.d_ceil / c0, tile.n_ceil * c0}, {tile.n_val * c0 * size, size}};
}

bool Packs(TileCopy copy) { return copy == TileCopy::kNdToNz || copy == TileCopy::kNdToZn; }

StripShape PaddedStrips(TileCopy copy, const Tile& tile, const ConstTensorView& view, int64_t c0) {
  const bool nz = copy == TileCopy::kNdToNz;
  StripShape shape = StripsOf(nz ? Layout::kNz : Layout::kZn, view, c0);
  shape.height = nz ? tile.n_ceil : tile.d_ceil;
  shape.strips = (nz ? tile.d_ceil : tile.n_ceil) / c0;
  return shape;
}

// Gives `view` its address in `source`.
void Place(ConstTensorView& view, const ConstTensorView& source, int64_t offset) {
  CheckInput(kCall, "the source", source);
  if (!IsDense(source)) {
    Fail(kCall, "the source has byte strides ", source.strides, "; pass the whole dense matrix, ",
         "and the tile's place in it as offset");
  }
  view.data = source.data;
  if (ElementCount(view.shape) == 0) return;
  const int64_t size = SizeOf(source.dtype);
  const int64_t available = ElementCount(source.shape);
  const int64_t pitch = view.strides[0] / size;
  const int64_t room = available - offset - view.shape[1];
  if (room < 0 || view.shape[0] - 1 > room / pitch) {
    Fail(kCall, "the tile reads ", view.shape[0], " runs of ", view.shape[1], " elements, ", pitch,
         " apart from offset ", offset, ", but the source has ", available,
         " elements; pass a tile that lies inside it");
  }
  view.data = static_cast<const std::byte*>(source.data) + offset * size;
}

// Where the source's shape shows its rows or strips, the tile may not run on into the next one.
void CheckEdge(TileCopy copy, const Tile& tile, const Dims& source, int64_t c0) {
  const auto from_end = [&](int i) { return i <= source.size() ? source[source.size() - i] : -1; };
  if (copy != TileCopy::kNzToNz) {
    if (source.size() < 2 || from_end(1) != tile.d_val || tile.d_val == 0) return;
    if (const int64_t col = tile.offset % tile.d_val; col + tile.d_actual > tile.d_val) {
      Fail(kCall, "the tile starts in column ", col, " of ", tile.d_val, ", but d_actual is ",
           tile.d_actual, "; pass a tile that lies inside the source");
    }
    return;
  }
  const bool shows_strips = from_end(2) == tile.n_val || (from_end(2) == kFractalRows &&
                                                          from_end(3) * kFractalRows == tile.n_val);
  if (from_end(1) != c0 || !shows_strips || tile.n_val == 0) return;
  if (const int64_t row = tile.offset / c0 % tile.n_val; row + tile.n_ceil > tile.n_val) {
    Fail(kCall, "the tile starts in row ", row, " of ", tile.n_val, ", but n_ceil is ", tile.n_ceil,
         "; pass a tile that lies inside the source");
  }
}

}  // namespace

TileCopy ParseTileCopy(std::string_view name) {
  const auto* const found = std::ranges::find(kCopyNames, name);
  if (found == std::end(kCopyNames)) {
    Fail(kCall, "the kind is \"", name, "\"; pass one of ", Join(kCopyNames));
  }
  return static_cast<TileCopy>(found - kCopyNames);
}

Tile PadToFractals(TileCopy copy, Tile tile, DType dtype) {
  CheckAscending({{"n_actual", tile.n_actual}});
  CheckAscending({{"d_actual", tile.d_actual}});
  const int64_t c0 = ResolveBlockWidth(kCall, tile.c0, dtype);
  const bool zn = copy == TileCopy::kNdToZn;
  tile.n_ceil = RoundUp(tile.n_actual, zn ? c0 : kFractalRows);
  tile.d_ceil = RoundUp(tile.d_actual, zn ? kFractalRows : c0);
  return tile;
}

Dims TileShape(TileCopy copy, const Tile& tile, DType dtype) {
  const int64_t c0 = CheckTile(copy, tile, dtype);
  if (copy == TileCopy::kNdToNd) return {tile.n_actual, tile.d_actual};
  if (copy == TileCopy::kNdToZn) return {tile.n_ceil / c0, tile.d_ceil, c0};
  return {tile.d_ceil / c0, tile.n_ceil, c0};
}

void CopyTile(TileCopy copy, const ConstTensorView& source, const Tile& tile,
              const TensorView& output, const Context& context) {
  const int64_t c0 = CheckTile(copy, tile, source.dtype);
  ConstTensorView view = TileView(copy, tile, source.dtype, c0);
  Place(view, source, tile.offset);
  CheckEdge(copy, tile, source.shape, c0);
  CheckOutput(kCall, "the output", output, source.dtype);
  const Dims shape = TileShape(copy, tile, source.dtype);
  if (ElementCount(output.shape) != ElementCount(shape)) {
    Fail(kCall, "the output has shape ", output.shape, "; pass shape ", shape,
         ", or another with as many elements");
  }
  CheckApart(kCall, "the output", output, "the tile", view);
  if (Packs(copy))
    return Pack(kCall, PaddedStrips(copy, tile, view, c0), view, output.data, context);
  BroadcastTo(view, {output.data, output.dtype, view.shape}, context);
}

MovePlan PlanCopyTile(TileCopy copy, const Tile& tile, DType dtype, const Context& context) {
  const int64_t c0 = CheckTile(copy, tile, dtype);
  const ConstTensorView view = TileView(copy, tile, dtype, c0);
  return Packs(copy) ? PlanPack(kCall, PaddedStrips(copy, tile, view, c0), context)
                     : PlanBroadcast(view, view.shape, context);
}

}  // namespace tegula
