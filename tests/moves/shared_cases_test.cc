// The shapes and data of upstream's test tables, from ../shared/cases.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "moves/checks.h"
#include "support/shared_data.h"

namespace tegula::testing {
namespace {

DType DTypeOf(const nlohmann::json& spec) { return ParseDType(spec["dtype"].get<std::string>()); }

// The valid region of a tile, inside its row stride.
HostTensor TileOf(const nlohmann::json& spec, bool second, Random& random) {
  const DType dtype = DTypeOf(spec);
  const std::string fill = spec["fill"];
  const auto range = spec["range"].is_null() ? std::vector<double>{-5, 5}
                                             : spec["range"].get<std::vector<double>>();
  std::uniform_real_distribution<double> uniform(range[0], range[1]);
  HostTensor tile =
      LeftColumns(RandomBytes(dtype, {spec["rows"], spec["stride"]}, random), spec["cols"]);
  const int64_t count = ElementCount(tile.shape);
  for (int64_t i = 0; i < count; ++i) {
    if (fill == "uniform") tile.Set(i, Encode(dtype, uniform(random)));
    if (fill == "integers" || fill == "extremes")
      tile.Set(i, Encode(dtype, std::round(uniform(random))));
    if (fill == "all_nan") tile.Set(i, Encode(dtype, NAN));
    if (fill != "all_nan" && std::isnan(Decode(dtype, tile.Get(i)))) tile.Set(i, 0);
  }
  const std::vector<Number> extremes = dtype == DType::kU64
                                           ? std::vector<Number>{0, 1, 0x1p63L, 0x1p64L, 0x1p63L}
                                           : std::vector<Number>{-0x1p64L, -1, 0, 1, 0x1p64L};
  for (int64_t i = 0; fill == "extremes" && i < std::min<int64_t>(5, count); ++i) {
    tile.Set(i, Encode(dtype, extremes[second ? 4 - i : i]));
  }
  return tile;
}

void CheckCompareCase(const nlohmann::json& spec, Random& random) {
  const std::map<std::string, CompareMode> modes = {
      {"eq", CompareMode::kEqual},   {"ne", CompareMode::kNotEqual},
      {"lt", CompareMode::kLess},    {"le", CompareMode::kLessEqual},
      {"gt", CompareMode::kGreater}, {"ge", CompareMode::kGreaterEqual}};
  const std::string op = spec["op"];
  HostTensor a = TileOf(spec, false, random);
  HostTensor b = TileOf(spec, true, random);
  Number scalar = Decode(b.dtype, b.Get(0));
  if (spec["fill"] == "extremes") scalar = b.dtype == DType::kU64 ? 0x1p63L : 0;
  if (op.starts_with("select")) {
    return CheckWhere(RandomBytes(DType::kU8, MaskShape(a.shape), random), a,
                      op == "select" ? HostOperand(b) : scalar,
                      {0, spec["stride"].get<int64_t>() - a.shape[1]});
  }
  for (int64_t i = 0; spec["fill"] == "even_equal" && i < ElementCount(a.shape); ++i) {
    if (i % a.shape[1] % 2 == 0) a.Set(i, b.Get(op == "tile" ? i : 0));
  }
  if (op == "first") b.shape = {1, 1};
  CheckCompare(a, modes.at(spec["mode"]), op == "scalar" ? HostOperand(scalar) : b);
}

void CheckBroadcastCase(const nlohmann::json& spec, Random& random) {
  CheckBroadcastTo(RandomBytes(DTypeOf(spec), DimsFrom(spec["src"]), random),
                   DimsFrom(spec["dst"]));
}

void CheckLayoutCase(const nlohmann::json& spec, Random& random) {
  const Dims shape = DimsFrom(spec["shape"]);
  const Dims storage = DimsFrom(spec["nz_shape"]);
  const int64_t c0 = spec["c0"];
  EXPECT_EQ(BlockedShape(Layout::kNz, shape, DTypeOf(spec), c0), storage);
  if (spec["op"] == "nd_to_nz")
    return CheckToLayout(Layout::kNz, RandomBytes(DTypeOf(spec), shape, random), c0);
  CheckFromLayout(Layout::kNz, RandomBytes(DTypeOf(spec), storage, random), shape);
}

void CheckCases(std::string_view file, void (*check)(const nlohmann::json&, Random&)) {
  const std::vector<nlohmann::json> cases = ReadSharedCases(file);
  if (cases.empty()) GTEST_SKIP() << "../shared/cases/" << file << " is absent";
  Random random(1);
  for (const nlohmann::json& spec : cases) {
    SCOPED_TRACE(spec.dump());
    check(spec, random);
  }
}

TEST(MoveSharedCases, MasksMatchTheReference) { CheckCases("compare.jsonl", CheckCompareCase); }
TEST(MoveSharedCases, BroadcastsMatchTheReference) {
  CheckCases("broadcast.jsonl", CheckBroadcastCase);
}
TEST(MoveSharedCases, LayoutsMatchTheReference) { CheckCases("layout.jsonl", CheckLayoutCase); }

}  // namespace
}  // namespace tegula::testing
