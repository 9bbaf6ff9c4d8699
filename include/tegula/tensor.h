// Element types, shapes and non-owning views: what every operator takes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <string_view>
#include <type_traits>

namespace tegula {

inline constexpr int kMaxRank = 16;

/// Element types, stored little-endian. `kBool` is one byte.
enum class DType : uint8_t {
  kBool,
  kU8,
  kI8,
  kU16,
  kI16,
  kU32,
  kI32,
  kU64,
  kI64,
  kF8E4M3,  ///< e4m3fn: no infinity, and NaN only where all seven low bits are set.
  kF8E5M2,
  kF16,
  kBF16,
  kF32,
  kF64,
};
inline constexpr int kDTypeCount = static_cast<int>(DType::kF64) + 1;

/// Bytes in one element.
int64_t SizeOf(DType dtype);

/// The name that NumPy and PyTorch use: "float32", "bfloat16", "float8_e4m3fn", ...
std::string_view NameOf(DType dtype);

/// Takes a `NameOf` name or a short one ("f32", "bf16", "u8"). Throws `InvalidType` on any other.
DType ParseDType(std::string_view name);

/// Up to `kMaxRank` extents or strides, held in place.
class Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<int64_t> values) : Dims(values.begin(), values.size()) {}

  /// Throws `InvalidArgument` if `count` is above `kMaxRank`.
  template <class Int>
  Dims(const Int* values, size_t count) : size_(CheckedRank(count)) {
    for (int i = 0; i < size_; ++i) values_[i] = values[i];
  }

  /// Throws `InvalidArgument` if there are `kMaxRank` values already.
  void push_back(int64_t value) {
    size_ = CheckedRank(size_ + 1);
    values_[size_ - 1] = value;
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t& operator[](int i) { return values_[i]; }
  int64_t operator[](int i) const { return values_[i]; }
  const int64_t* begin() const { return values_; }
  const int64_t* end() const { return values_ + size_; }
  bool operator==(const Dims& other) const;

 private:
  static int CheckedRank(size_t rank);

  int64_t values_[kMaxRank] = {};
  int size_ = 0;
};

/// Prints as Python does: "(4, 10)", "(4,)" or "()".
std::ostream& operator<<(std::ostream& out, const Dims& dims);

/// The product of the extents. Throws `InvalidArgument` if one is negative or it passes 2^59.
int64_t ElementCount(const Dims& shape);

/// The byte strides of a gapless row-major tensor.
Dims DenseStrides(const Dims& shape, DType dtype);

/// A tensor in memory that the caller owns. `data` is the address of the element at index zero.
/// Strides count bytes; an input's may be negative, zero or no multiple of the element size.
template <class Void>
struct BasicTensorView {
  Void* data = nullptr;
  DType dtype = DType::kU8;
  Dims shape;
  Dims strides;

  BasicTensorView() = default;

  /// A dense row-major tensor.
  BasicTensorView(Void* data, DType dtype, const Dims& shape)
      : data(data), dtype(dtype), shape(shape), strides(DenseStrides(shape, dtype)) {}

  BasicTensorView(Void* data, DType dtype, const Dims& shape, const Dims& strides)
      : data(data), dtype(dtype), shape(shape), strides(strides) {}

  /// A writable view converts to a read-only one.
  template <class Other, class = std::enable_if_t<std::is_convertible_v<Other*, Void*>>>
  BasicTensorView(const BasicTensorView<Other>& other)
      : data(other.data), dtype(other.dtype), shape(other.shape), strides(other.strides) {}
};

using TensorView = BasicTensorView<void>;
using ConstTensorView = BasicTensorView<const void>;

}  // namespace tegula
