// The entry of whole conversions: validates a call, states it as strips and picks the back end.
#include "tegula/layout.h"

#include <bit>
#include <utility>

#include "copy/plan.h"
#include "core/checks.h"
#include "core/message.h"
#include "layout/strips.h"

namespace tegula {
namespace {

constexpr int64_t kDefaultUnitBytes = 32;
constexpr int64_t kMaxBlockWidth = 32;

std::string_view PackName(Layout layout) { return layout == Layout::kNz ? "to_nz" : "to_zn"; }
std::string_view UnpackName(Layout layout) { return layout == Layout::kNz ? "from_nz" : "from_zn"; }

Dims BatchAxes(const Dims& dims) { return {dims.begin(), static_cast<size_t>(dims.size() - 2)}; }

void CheckRank(std::string_view call, const Dims& shape) {
  ElementCount(shape);  // Rules out negative extents and overflow.
  if (shape.size() < 2 || shape.size() > kMaxRank - 2) {
    Fail(call, "the ND shape is ", shape, "; pass a matrix or a batch of them, of rank 2 to ",
         kMaxRank - 2);
  }
}

StripShape CheckedStrips(std::string_view call, Layout layout, const ConstTensorView& plain,
                         BlockWidth c0) {
  CheckStrides(call, "the ND tensor", plain);
  CheckRank(call, plain.shape);
  return StripsOf(layout, plain, ResolveBlockWidth(call, c0, plain.dtype));
}

Dims StorageShape(const Dims& plain, const StripShape& shape, bool merged) {
  Dims storage = BatchAxes(plain);
  storage.push_back(shape.strips);
  if (!merged) storage.push_back(shape.height / kFractalRows);
  storage.push_back(merged ? shape.height : kFractalRows);
  storage.push_back(shape.c0);
  ElementCount(storage);  // Padding may take it past the limit.
  return storage;
}

// The strips that relate the two tensors, of which `name` is the blocked one.
StripShape MatchShapes(std::string_view call, Layout layout, const ConstTensorView& plain,
                       std::string_view name, const Dims& blocked) {
  if (blocked.size() < 3) {
    Fail(call, name, " has shape ", blocked,
         "; pass the blocked shape, [..., strips, fractals, 16, C0]");
  }
  const StripShape shape = CheckedStrips(call, layout, plain, blocked[blocked.size() - 1]);
  const bool merged = blocked.size() == plain.shape.size() + 1;
  if (blocked != StorageShape(plain.shape, shape, merged)) {
    Fail(call, name, " has shape ", blocked, ", but ND shape ", plain.shape,
         " with C0 = ", shape.c0, " is stored as ", StorageShape(plain.shape, shape, false),
         "; pass shapes that match");
  }
  return shape;
}

MovePlan PlanStrips(std::string_view call, const StripShape& shape, const Traffic& traffic,
                    const Context& context) {
  const std::string_view method = shape.col_stride == shape.element_size ? "block copy"
                                  : shape.Transposes()                   ? "transpose"
                                                                         : "gather";
  return PlanMove(call, method, {shape.batch_size, shape.strips, shape.height, shape.c0}, traffic,
                  context);
}

int64_t PlainBytes(const StripShape& shape) {
  return shape.batch_size * shape.rows * shape.cols * shape.element_size;
}

MovePlan PlanUnpack(std::string_view call, const StripShape& shape, const Context& context) {
  return PlanStrips(call, shape, {PlainBytes(shape), PlainBytes(shape)}, context);
}

void ToLayout(Layout layout, const ConstTensorView& input, const TensorView& blocked,
              const Context& context) {
  const std::string_view call = PackName(layout);
  CheckInput(call, "the input", input);
  CheckOutput(call, "the output", blocked, input.dtype);
  const StripShape shape = MatchShapes(call, layout, input, "the output", blocked.shape);
  CheckApart(call, "the output", blocked, "the input", input);
  Pack(call, shape, input, blocked.data, context);
}

void FromLayout(Layout layout, const ConstTensorView& blocked, const TensorView& output,
                const Context& context) {
  const std::string_view call = UnpackName(layout);
  CheckInput(call, "the input", blocked);
  CheckOutput(call, "the output", output, blocked.dtype);
  // Strides of axes with one element are the caller's choice, so they are made anew.
  const StripShape shape = MatchShapes(call, layout, {output.data, output.dtype, output.shape},
                                       "the input", blocked.shape);
  CheckApart(call, "the output", output, "the input", blocked);
  const MovePlan plan = PlanUnpack(call, shape, context);
  if (plan.bytes_written == 0) return;
  const UnpackProblem problem{call, shape, SourceOf(blocked, blocked.shape),
                              static_cast<std::byte*>(output.data)};
  if (context.device == Device::kCuda) return cuda::RunLayout(problem, context);
  cpu::RunLayout(problem, plan);
}

}  // namespace

int64_t ResolveBlockWidth(std::string_view call, BlockWidth c0, DType dtype) {
  if (!c0) return kDefaultUnitBytes / SizeOf(dtype);
  if (*c0 < 2 || *c0 > kMaxBlockWidth || !std::has_single_bit(static_cast<uint64_t>(*c0))) {
    Fail(call, "the block width C0 is ", *c0, "; pass 2, 4, 8, 16 or 32");
  }
  return *c0;
}

StripShape StripsOf(Layout layout, const ConstTensorView& plain, int64_t c0) {
  int row_axis = plain.shape.size() - 2;
  int col_axis = row_axis + 1;
  if (layout == Layout::kZn) std::swap(row_axis, col_axis);
  const int64_t size = SizeOf(plain.dtype);
  const int64_t rows = plain.shape[row_axis];
  const int64_t cols = plain.shape[col_axis];
  return {.element_size = size,
          .c0 = c0,
          .rows = rows,
          .cols = cols,
          .row_stride = rows > 1 ? plain.strides[row_axis] : size,
          .col_stride = cols > 1 ? plain.strides[col_axis] : size,
          .height = RoundUp(rows, kFractalRows),
          .strips = DivCeil(cols, c0),
          .batch_size = ElementCount(BatchAxes(plain.shape))};
}

MovePlan PlanPack(std::string_view call, const StripShape& shape, const Context& context) {
  const int64_t elements = ElementCount({shape.batch_size, shape.strips, shape.height, shape.c0});
  return PlanStrips(call, shape, {PlainBytes(shape), elements * shape.element_size}, context);
}

void Pack(std::string_view call, const StripShape& shape, const ConstTensorView& plain,
          void* blocked, const Context& context) {
  const MovePlan plan = PlanPack(call, shape, context);
  if (plan.bytes_written == 0) return;
  const ConstTensorView corners(plain.data, plain.dtype, BatchAxes(plain.shape),
                                BatchAxes(plain.strides));
  const PackProblem problem{call, shape, SourceOf(corners, corners.shape),
                            static_cast<std::byte*>(blocked)};
  if (context.device == Device::kCuda) return cuda::RunLayout(problem, context);
  cpu::RunLayout(problem, plan);
}

Dims BlockedShape(Layout layout, const Dims& shape, DType dtype, BlockWidth c0) {
  return StorageShape(shape, CheckedStrips(PackName(layout), layout, {nullptr, dtype, shape}, c0),
                      false);
}

void CheckBlockedShape(Layout layout, const Dims& blocked_shape, const Dims& shape) {
  MatchShapes(UnpackName(layout), layout, {nullptr, DType::kU8, shape}, "the input", blocked_shape);
}

void ToNz(const ConstTensorView& input, const TensorView& blocked, const Context& context) {
  ToLayout(Layout::kNz, input, blocked, context);
}

void ToZn(const ConstTensorView& input, const TensorView& blocked, const Context& context) {
  ToLayout(Layout::kZn, input, blocked, context);
}

void FromNz(const ConstTensorView& blocked, const TensorView& output, const Context& context) {
  FromLayout(Layout::kNz, blocked, output, context);
}

void FromZn(const ConstTensorView& blocked, const TensorView& output, const Context& context) {
  FromLayout(Layout::kZn, blocked, output, context);
}

MovePlan PlanToLayout(Layout layout, const ConstTensorView& plain, BlockWidth c0,
                      const Context& context) {
  const std::string_view call = PackName(layout);
  return PlanPack(call, CheckedStrips(call, layout, plain, c0), context);
}

MovePlan PlanFromLayout(Layout layout, const ConstTensorView& plain, BlockWidth c0,
                        const Context& context) {
  const std::string_view call = UnpackName(layout);
  return PlanUnpack(call, CheckedStrips(call, layout, plain, c0), context);
}

}  // namespace tegula
