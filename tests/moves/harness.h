// Runs a call of the mask, broadcast or layout families and checks every byte around its output.
#pragma once

#include <functional>

#include "support/host_tensor.h"

namespace tegula::testing {

// A copy of a host tensor on the device under test.
class Uploaded {
 public:
  explicit Uploaded(const HostTensor& tensor)
      : buffer_(tensor.storage), view_(tensor.ViewAt(buffer_.data())) {}
  const ConstTensorView& view() const { return view_; }

 private:
  DeviceBuffer buffer_;
  ConstTensorView view_;
};

// Where an output lies: how many elements past a cache line it starts, and how many follow each
// row.
struct Placement {
  int64_t shift = 0;
  int64_t row_gap = 0;
};

Placement DrawPlacement(Random& random, bool may_have_gaps = false);

using Call = std::function<void(const TensorView& output, const Context& context)>;

// Expects `call` to write the elements of `expected`, which is dense, and to leave all guard bytes
// around and between its rows. It runs under every variant, and streamed too if it `can_stream`.
// A large output runs under the defaults alone.
void ExpectOutput(const HostTensor& expected, Placement placement, bool can_stream,
                  const Call& call);

HostTensor RandomBytes(DType dtype, const Dims& shape, Random& random);

// Dense or strided, as the seed falls, with random bytes in the elements and in the gaps.
HostTensor RandomLayout(DType dtype, const Dims& shape, Random& random);

// The first `cols` columns of a tensor, with its strides.
HostTensor LeftColumns(HostTensor tensor, int64_t cols);

// `shape` with some axes dropped from the front and some others cut to 1.
Dims DrawBroadcastable(const Dims& shape, Random& random);

// The plain reference of broadcasting.
HostTensor Expanded(const HostTensor& input, const Dims& shape);

inline constexpr DType kOneOfEachWidth[] = {DType::kU8, DType::kF16, DType::kF32, DType::kI64};

}  // namespace tegula::testing
