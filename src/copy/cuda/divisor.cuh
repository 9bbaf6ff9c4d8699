// Division by a number that the host knows, as one multiplication on the device.
#pragma once

#include <cuda_runtime.h>

#include <bit>
#include <cstdint>

namespace tegula::cuda {

class Divisor {
 public:
  Divisor() = default;

  // `value` is 1 or more.
  explicit Divisor(int64_t value)
      : value_(value), shift_(static_cast<int>(std::bit_width(static_cast<uint64_t>(value - 1)))) {
    magic_ = static_cast<uint64_t>(((__uint128_t{1} << (63 + shift_)) + value - 1) / value);
  }

  __host__ __device__ int64_t value() const { return value_; }

  // Returns the remainder of `n`, which is not negative, and leaves the quotient in it.
  __device__ int64_t Split(int64_t& n) const {
    const auto quotient =
        static_cast<int64_t>(__umul64hi(2 * static_cast<uint64_t>(n), magic_) >> shift_);
    const int64_t remainder = n - quotient * value_;
    n = quotient;
    return remainder;
  }

 private:
  int64_t value_ = 1;
  uint64_t magic_ = uint64_t{1} << 63;
  int shift_ = 0;
};

}  // namespace tegula::cuda
