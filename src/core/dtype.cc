#include "core/dtype.h"

#include <iterator>
#include <vector>

#include "core/message.h"

namespace tegula {
namespace {

using enum DTypeKind;

// In the order of DType.
constexpr DTypeInfo kDTypes[] = {
    {"bool", "bool", 1, kUnsigned},
    {"uint8", "u8", 1, kUnsigned},
    {"int8", "i8", 1, kSigned},
    {"uint16", "u16", 2, kUnsigned},
    {"int16", "i16", 2, kSigned},
    {"uint32", "u32", 4, kUnsigned},
    {"int32", "i32", 4, kSigned},
    {"uint64", "u64", 8, kUnsigned},
    {"int64", "i64", 8, kSigned},
    {"float8_e4m3fn", "e4m3", 1, kFloat, 3, 0x7E},
    {"float8_e5m2", "e5m2", 1, kFloat, 2, 0x7C},
    {"float16", "f16", 2, kFloat, 10, 0x7C00},
    {"bfloat16", "bf16", 2, kFloat, 7, 0x7F80},
    {"float32", "f32", 4, kFloat, 23, 0x7F80'0000},
    {"float64", "f64", 8, kFloat, 52, 0x7FF0'0000'0000'0000},
};
static_assert(std::size(kDTypes) == kDTypeCount);

}  // namespace

const DTypeInfo& InfoOf(DType dtype) {
  const int index = static_cast<int>(dtype);
  if (index >= kDTypeCount) {
    Fail<InvalidType>("dtype", "code ", index, " is unknown; codes run from 0 to ",
                      kDTypeCount - 1);
  }
  return kDTypes[index];
}

int64_t SizeOf(DType dtype) { return InfoOf(dtype).size; }

std::string_view NameOf(DType dtype) { return InfoOf(dtype).name; }

DType ParseDType(std::string_view name) {
  std::vector<std::string_view> known;
  for (const DTypeInfo& info : kDTypes) {
    if (name == info.name || name == info.short_name) return static_cast<DType>(&info - kDTypes);
    known.push_back(info.name);
  }
  throw InvalidType(Concat("dtype ", name, " is not supported; use one of ", Join(known)));
}

}  // namespace tegula
