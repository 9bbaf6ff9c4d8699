// The keys that the CPU kernels compare.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "core/keys.h"

namespace tegula::cpu {

// Both ends belong to the range.
struct KeyRange {
  int64_t first;
  int64_t last;
};

// The order of KeyOrder in three vector operations instead of six. A float is negated to two's
// complement, then shifted down until -inf is the least key, which wraps the negative NaNs round to
// join the positive ones at the top. The price is that NaN is a range of keys, not one.
//
// Keys are signed integers of the element's width, held here in 64 bits.
struct RotatedKeys {
  int64_t size;  // Of an element, in bytes.
  int64_t negate_below;
  int64_t offset;
  int64_t least;
  int64_t last_number;  // Every key above it is a NaN.
  int64_t greatest;

  static RotatedKeys Of(DType dtype) {
    return WithWidth(SizeOf(dtype), [&]<class Key>(Key) {
      const auto order = KeyOrder<Key>::Of(dtype);
      RotatedKeys keys{sizeof(Key), order.negate_below, order.flip,
                       order.kMin,  order.kMax,         order.kMax};
      if (order.HasNans()) {
        keys.offset = order.kMax - order.max_magnitude + 1;
        keys.last_number = order.max_magnitude - keys.offset;
      }
      return keys;
    });
  }

  // The keys of all elements that tie with one that has `key`.
  KeyRange TiesOf(int64_t key) const {
    return key > last_number ? KeyRange{last_number + 1, greatest} : KeyRange{key, key};
  }

  KeyRange TiesAt(const std::byte* element) const {
    return TiesOf(WithWidth(size, [&]<class Key>(Key bits) -> int64_t {
      std::memcpy(&bits, element, sizeof bits);
      const auto wrapping = static_cast<uint64_t>(int64_t{bits});
      return static_cast<Key>((bits < negate_below ? least - wrapping : wrapping) - offset);
    }));
  }
};

}  // namespace tegula::cpu
