// The shapes and data of upstream's test tables, from ../shared/cases/select.jsonl.
#include <gtest/gtest.h>

#include <cmath>
#include <map>

#include "select/check.h"
#include "support/shared_data.h"

namespace tegula::testing {
namespace {

HostTensor InputOf(const nlohmann::json& spec, Random& random) {
  const std::map<std::string, std::vector<Number>> patterns = {
      {"duplicate", {2, 1, 1, 3, 2, 1, 3, 1}},
      {"signed_zero", {-0.0, 0, 0, -0.0, 1, -1, 0, -0.0}},
      {"nan", {3, NAN, 1, NAN, 2, 2, -1, 0}},
      {"all_nan", {NAN}},
      {"all_inf", {INFINITY}},
  };
  const DType dtype = ParseDType(spec["dtype"].get<std::string>());
  const std::string fill = spec["fill"];
  const auto range = spec["range"].is_null() ? std::vector<double>{-10, 10}
                                             : spec["range"].get<std::vector<double>>();
  std::uniform_real_distribution<double> uniform(range[0], range[1]);
  std::normal_distribution<double> normal(Draw(random, -100, 100), Draw(random, 1, 25));

  HostTensor input = HostTensor::Dense(dtype, DimsFrom(spec["shape"]));
  const auto bits_at = [&](int64_t i) -> uint64_t {
    constexpr uint64_t kMixedNans[] = {0xFFC00000, 0x7FC00000, 0xFFC00001, 0x7FC00002};
    if (fill == "mixed_nan" && i < 4) return kMixedNans[i];
    if (fill == "uniform" || fill == "mixed_nan") return Encode(dtype, uniform(random));
    if (fill == "normal") return Encode(dtype, normal(random));
    if (fill == "full") {
      const uint64_t bits = random();
      return std::isnan(Decode(dtype, bits)) ? 0 : bits;
    }
    const std::vector<Number>& pattern = patterns.at(fill);
    return Encode(dtype, pattern[i % input.shape[input.shape.size() - 1] % pattern.size()]);
  };
  for (int64_t i = 0, count = ElementCount(input.shape); i < count; ++i) input.Set(i, bits_at(i));
  return input;
}

TEST(SelectSharedCases, MatchTheReference) {
  const std::vector<nlohmann::json> cases = ReadSharedCases("select.jsonl");
  if (cases.empty()) GTEST_SKIP() << "../shared/cases/select.jsonl is absent";
  Random random(1);
  for (const nlohmann::json& spec : cases) {
    for (const SelectOp op : {SelectOp::kKthValue, SelectOp::kMedian, SelectOp::kNanMedian}) {
      if (spec["op"].get<std::string>() != NameOf(op)) continue;
      SCOPED_TRACE(spec.dump());
      SelectQuery query{op};
      if (!spec["dim"].is_null()) query.axis = spec["dim"].get<int64_t>();
      if (op == SelectOp::kKthValue) query.k = spec["k"];
      ExpectReference(InputOf(spec, random), query, spec["keepdim"] == true);
    }
  }
}

TEST(SortSharedCases, MatchTheReference) {
  const std::vector<nlohmann::json> cases = ReadSharedCases("select.jsonl");
  if (cases.empty()) GTEST_SKIP() << "../shared/cases/select.jsonl is absent";
  Random random(2);
  for (const nlohmann::json& spec : cases) {
    if (spec["op"] != "sort") continue;
    SCOPED_TRACE(spec.dump());
    ExpectSorted(InputOf(spec, random), {spec["dim"].get<int64_t>(), spec["descending"] == true});
  }
}

}  // namespace
}  // namespace tegula::testing
