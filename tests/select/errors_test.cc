// Bad calls name their cause and write nothing.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cmath>

#include "tegula/quantile.h"
#include "tegula/sort.h"

namespace tegula::testing {
namespace {

using enum SelectOp;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class SelectErrors : public ::testing::Test {
 protected:
  template <class Error = InvalidArgument>
  void ExpectRefused(const char* message) {
    EXPECT_THAT([&] { Select(input, query, values, indices, context); },
                ThrowsMessage<Error>(HasSubstr(message)));
    EXPECT_THAT(value_memory, Each(-1));
    EXPECT_THAT(index_memory, Each(-1));
  }

  std::array<float, 40> input_memory{};
  std::vector<float> value_memory = std::vector<float>(8, -1);
  std::vector<int64_t> index_memory = std::vector<int64_t>(8, -1);
  ConstTensorView input{input_memory.data(), DType::kF32, {4, 10}};
  SelectQuery query{kKthValue, 1, 3};
  TensorView values{value_memory.data(), DType::kF32, {4}};
  TensorView indices{index_memory.data(), DType::kI64, {4}};
  Context context;
};

TEST_F(SelectErrors, KOutOfRange) {
  query.k = 12;
  ExpectRefused(
      "kthvalue: k is 12, but axis 1 of shape (4, 10) has 10 elements; pass k from 1 to 10");
  query.k = 0;
  ExpectRefused("k is 0");
}

TEST_F(SelectErrors, KOutOfRangeThoughThereAreNoSlices) {
  input.shape = {0, 10};
  query.k = 11;
  ExpectRefused("pass k from 1 to 10");
}

TEST_F(SelectErrors, AxisOutOfRange) {
  query.axis = -3;
  ExpectRefused<InvalidAxis>("axis is -3, but the shape is (4, 10); pass an axis from -2 to 1");
}

TEST_F(SelectErrors, EmptySlices) {
  input.shape = {4, 0};
  query = {kMedian, 1};
  ExpectRefused("median: axis 1 of shape (4, 0) has 0 elements");
  query = {kNanMedian, kAllAxes};
  ExpectRefused("nanmedian: shape (4, 0) has 0 elements");
}

TEST_F(SelectErrors, MalformedInput) {
  input.shape = {-4, 10};
  ExpectRefused("negative extent");
  input.shape = {int64_t{1} << 40, int64_t{1} << 40};
  ExpectRefused("too large");
  input = {input_memory.data(), DType::kF32, {4, 10}, {4}};
  ExpectRefused("pass one stride an axis");
  input = {nullptr, DType::kF32, {4, 10}};
  ExpectRefused("null address");
}

TEST_F(SelectErrors, OutputOfTheWrongDType) {
  indices.dtype = DType::kI32;
  ExpectRefused<InvalidType>("indices has dtype int32; pass int64");
}

TEST_F(SelectErrors, OutputOfTheWrongShape) {
  values = {value_memory.data(), DType::kF32, {1, 4}};
  ExpectRefused("values has shape (1, 4); pass shape (4,) or (4, 1)");
}

TEST_F(SelectErrors, OutputWithGapsOrMisaligned) {
  values.strides = {8};
  ExpectRefused("pass a dense tensor");
  values = {reinterpret_cast<char*>(value_memory.data()) + 1, DType::kF32, {4}};
  ExpectRefused("values is misaligned");
}

TEST_F(SelectErrors, OverlappingBuffers) {
  values.data = &input_memory[36];
  ExpectRefused("values overlaps the input");
  values.data = index_memory.data();
  ExpectRefused("values overlaps indices");
}

TEST_F(SelectErrors, WorkspaceTooSmall) {
  std::byte little[16];
  context.workspace = little;
  ExpectRefused("the workspace has 16 bytes; pass ");
}

TEST_F(SelectErrors, IneligibleRoute) {
  context.route = "extreme";
  ExpectRefused("route extreme cannot serve this call; use one of lanes, row");
}

TEST_F(SelectErrors, SortOrTopKThatDoesNotFit) {
  const auto refused = [](const char* message) {
    return ThrowsMessage<InvalidArgument>(HasSubstr(message));
  };
  EXPECT_THAT(
      [&] { TopK(input, 11, 1, true, values, indices); },
      refused("topk: k is 11, but axis 1 of shape (4, 10) has 10 elements; pass k from 0 to 10"));
  EXPECT_THAT([&] { TopK(input, 2, 1, true, values, indices); },
              refused("pass shape (4, 2) for both"));
  EXPECT_THAT([&] { Sort(input, 2, false, values, indices); }, refused("sort: axis is 2"));
  EXPECT_THAT([&] { SortedShape({kMaxSortedLength + 1}, {}); }, refused("the limit is 4294967296"));
  EXPECT_THAT(value_memory, Each(-1));
}

TEST_F(SelectErrors, BadQuantile) {
  const auto expect_refused = [&](double q, const Dims& axes, const char* message) {
    EXPECT_THAT(
        [&] {
          Quantile(input, {{&q, 1}, axes}, {values.data, DType::kF32, {1, 10}});
        },
        ThrowsMessage<InvalidArgument>(HasSubstr(message)));
    EXPECT_THAT(value_memory, Each(-1));
  };
  expect_refused(1.0000001, {0}, "quantile: q is 1.0000001; pass q from 0 to 1");
  expect_refused(-0.5, {0}, "q is -0.5");
  expect_refused(NAN, {0}, "q is nan");
  expect_refused(0.5, {1, -1}, "axis 1 is named twice");
  expect_refused(0.5, {1}, "pass shape (1, 4) or (1, 4, 1)");
  EXPECT_THAT(
      [] { ParseQuantileMethod("cubic"); },
      ThrowsMessage<InvalidArgument>(HasSubstr("method cubic is unknown; use one of linear")));
}

TEST(Dims, RefuseMoreThanSixteenAxes) {
  const std::vector<int> ones(17, 1);
  EXPECT_THAT([&] { return Dims(ones.data(), ones.size()); },
              ThrowsMessage<InvalidArgument>(HasSubstr("the rank is 17")));
}

TEST(ParseDType, TakesLongAndShortNamesAndListsThemOtherwise) {
  EXPECT_EQ(ParseDType("bfloat16"), DType::kBF16);
  EXPECT_EQ(ParseDType("u8"), DType::kU8);
  EXPECT_THAT([] { ParseDType("complex64"); },
              ThrowsMessage<InvalidType>(HasSubstr("use one of bool, uint8")));
}

TEST(Runtime, RefusesBadSettings) {
  EXPECT_THAT([] { SetNumThreads(0); },
              ThrowsMessage<InvalidArgument>(HasSubstr("from 1 to 1024")));
  EXPECT_THAT([] { SetInstructionSet("MMX"); },
              ThrowsMessage<InvalidArgument>(HasSubstr("use one of")));
}

}  // namespace
}  // namespace tegula::testing
