// Runs the codec on the back end under test, and compares it with the reference.
#pragma once

#include <optional>
#include <string_view>

#include "hans/reference.h"
#include "support/host_tensor.h"

namespace tegula::testing {

inline constexpr std::byte kUntouched{0xA5};

// Kinds of symbols that steer the codec down different paths.
enum class Symbols {
  kBell,
  kWideBell,
  kHalfZeros,
  kDrifting,
  kConstant,
  kDecoys,  // Whole groups of one symbol, which make data rows that look like width rows.
  kAnyWidth,
  kRandom,
};
inline constexpr int kSymbolKinds = static_cast<int>(Symbols::kRandom) + 1;

// Dense elements whose symbols are of `kind`, and whose other bytes are random.
HostTensor MakeElements(DType dtype, int64_t count, Symbols kind, Random& random);

// The elements in row-major order, padded to whole groups.
Bytes PaddedElements(const HostTensor& tensor);

Coded BlankBuffers(const hans::Sizes& sizes);

// The reference's buffers for a `fixed` of this size, or else a safe one. `var` is just enough.
Coded Expected(const HostTensor& input, const hans::Options& options,
               std::optional<int64_t> fixed_bytes = {}, const std::vector<int32_t>& pdf = {});

// A copy of the buffers on the device, each byte buffer `skew` bytes past an aligned address.
class DeviceCoded {
 public:
  explicit DeviceCoded(const Coded& coded, int64_t skew = 0);

  hans::Buffers buffers() const;
  Coded Read() const;

 private:
  int64_t skew_;
  DeviceBuffer pdf_;
  DeviceBuffer mantissa_;
  DeviceBuffer fixed_;
  DeviceBuffer var_;
};

// A context for the back end under test, with its workspace.
struct TestContext {
  explicit TestContext(size_t workspace_bytes, std::string_view route = {})
      : workspace(workspace_bytes),
        context{.device = TestDevice(), .workspace = workspace.span(), .route = route} {}

  DeviceBuffer workspace;
  Context context;
};

// Calls `run` under every variant, with the default route and each forced one.
void ForEachRoute(const std::function<void(std::string_view)>& run);

hans::Sizes EncodeOnDevice(const HostTensor& input, const hans::Buffers& buffers,
                           const hans::Options& options, std::string_view route = {},
                           const hans::Allocators& allocators = {});
Bytes DecodeOnDevice(const hans::ConstBuffers& buffers, DType dtype, int64_t count, bool reshuff,
                     std::string_view route = {}, int64_t skew = 0);

void ExpectSameBuffers(const Coded& actual, const Coded& expected);

// On every route, `input` codes to `expected` in buffers that held `blank`, and decodes again.
void ExpectCodes(const HostTensor& input, const hans::Options& options, const Coded& expected,
                 int64_t skew = 0, std::byte blank = kUntouched);

}  // namespace tegula::testing
