#include "tegula/layout.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include "bindings.h"

namespace tegula::python {
namespace {

using namespace nb::literals;

void BindTiles(nb::module_& module) {
  using Extent = std::optional<int64_t>;
  const nb::class_<Tile> tile_class(module, "Tile");
  module.def(
      "make_tile",
      [](std::string_view kind, DType dtype, int64_t n_actual, Extent n_ceil, int64_t n_val,
         int64_t d_actual, Extent d_ceil, int64_t d_val, int64_t offset, BlockWidth c0) {
        Tile tile = PadToFractals(ParseTileCopy(kind),
                                  {n_actual, 0, n_val, d_actual, 0, d_val, offset, c0}, dtype);
        tile.n_ceil = n_ceil.value_or(tile.n_ceil);
        tile.d_ceil = d_ceil.value_or(tile.d_ceil);
        return tile;
      },
      "kind"_a, "dtype"_a, "n_actual"_a, "n_ceil"_a.none(), "n_val"_a, "d_actual"_a,
      "d_ceil"_a.none(), "d_val"_a, "offset"_a, "c0"_a.none());
  module.def("tile_shape", [](std::string_view kind, const Tile& tile, DType dtype) {
    return TileShape(ParseTileCopy(kind), tile, dtype);
  });
  module.def("plan_copy_tile",
             [](std::string_view kind, const Tile& tile, DType dtype, const Context& context) {
               return PlanCopyTile(ParseTileCopy(kind), tile, dtype, context);
             });
  module.def(
      "copy_tile",
      [](std::string_view kind, const View& source, const Tile& tile, const View& output,
         const Context& context) {
        CopyTile(ParseTileCopy(kind), source.tensor, tile, output.tensor, context);
      },
      nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace

void BindLayout(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> without_gil;
  nb::enum_<Layout>(module, "Layout").value("nz", Layout::kNz).value("zn", Layout::kZn);
  BindTiles(module);
  module.def(
      "blocked_shape",
      [](Layout layout, const View& plain, BlockWidth c0) {
        return BlockedShape(layout, plain.tensor.shape, plain.tensor.dtype, c0);
      },
      "layout"_a, "plain"_a, "c0"_a.none());
  module.def("check_blocked_shape", [](Layout layout, const View& blocked, const Dims& shape) {
    CheckBlockedShape(layout, blocked.tensor.shape, shape);
  });
  module.def(
      "plan_layout",
      [](Layout layout, bool packs, const View& plain, BlockWidth c0, const Context& context) {
        return (packs ? PlanToLayout : PlanFromLayout)(layout, plain.tensor, c0, context);
      },
      "layout"_a, "packs"_a, "plain"_a, "c0"_a.none(), "context"_a);
  module.def(
      "to_layout",
      [](Layout layout, const View& input, const View& blocked, const Context& context) {
        (layout == Layout::kNz ? ToNz : ToZn)(input.tensor, blocked.tensor, context);
      },
      without_gil);
  module.def(
      "from_layout",
      [](Layout layout, const View& blocked, const View& output, const Context& context) {
        (layout == Layout::kNz ? FromNz : FromZn)(blocked.tensor, output.tensor, context);
      },
      without_gil);
}

}  // namespace tegula::python
