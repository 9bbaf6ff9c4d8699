#include "select/check.h"

#include <gtest/gtest.h>

#include "core/message.h"

namespace tegula::testing {
namespace {

void ExpectOnRoute(const ConstTensorView& input, const SelectQuery& query, std::string_view route,
                   const Selected& expected, bool keepdims) {
  const Dims shape = ReducedShape(input.shape, query, keepdims);
  const int64_t count = ElementCount(shape);
  ASSERT_EQ(count, std::ssize(expected.indices));

  Context context{.device = TestDevice(), .route = route};
  const DeviceBuffer workspace(PlanSelect(input, query, context).workspace_bytes);
  context.workspace = workspace.span();
  const DeviceBuffer values(count * SizeOf(input.dtype));
  const DeviceBuffer indices(count * sizeof(int64_t));
  Select(input, query, {values.data(), input.dtype, shape}, {indices.data(), DType::kI64, shape},
         context);

  const Bytes value_bytes = values.Read();
  const Bytes index_bytes = indices.Read();
  for (int64_t i = 0; i < count; ++i) {
    const auto index = static_cast<int64_t>(LoadBits(&index_bytes[i * 8], DType::kI64));
    ASSERT_EQ(index, expected.indices[i]) << "slice " << i << " on route " << route;
    ASSERT_EQ(LoadBits(&value_bytes[i * SizeOf(input.dtype)], input.dtype), expected.bits[i])
        << "slice " << i << " on route " << route;
  }
}

}  // namespace

void ExpectSelected(const HostTensor& input, const SelectQuery& query, const Selected& expected,
                    bool keepdims) {
  SCOPED_TRACE(Concat(NameOf(query.op), " of ", NameOf(input.dtype), input.shape, ", strides ",
                      input.strides, ", k ", query.k, ", axis ",
                      query.axis ? Concat(*query.axis) : "all"));
  const DeviceBuffer storage(input.storage);
  const ConstTensorView view = input.ViewAt(storage.data());
  ForEachVariant([&] {
    const std::vector<std::string_view> routes = EligibleRoutes(view, query, TestDevice());
    ASSERT_FALSE(routes.empty());
    for (const std::string_view route : routes)
      ExpectOnRoute(view, query, route, expected, keepdims);
  });
  EXPECT_TRUE(storage.Read() == input.storage) << "the input was written";
}

}  // namespace tegula::testing
