#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "frame/cpu/checksum.cc"
#include "frame/checksum.h"

#include <hwy/foreach_target.h>  // Must precede highway.h.
#include <hwy/highway.h>

#include "frame/cpu/blocks.h"
#include "runtime/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tegula::cpu::HWY_NAMESPACE {
namespace {

using namespace frame;

constexpr HashKeys kKeys;
constexpr int kParts = kStripeBytes / kVectorBytes;
constexpr Tag<uint64_t> kWords;
constexpr Tag<uint32_t> kHalves;
using Words = Vec<uint64_t>;

HWY_INLINE Words MultiplyLowHalves(Words a, Words b) {
  return hn::MulEven(hn::BitCast(kHalves, a), hn::BitCast(kHalves, b));
}

HWY_INLINE Words KeysAt(const uint64_t* keys, int part) {
  return hn::LoadU(kWords, keys + part * kLanes<uint64_t>);
}

// Each lane gains its word's keyed product and its neighbour's word.
HWY_INLINE void AddStripes(const std::byte* from, int stripes, const uint64_t* keys,
                           Words (&lanes)[kParts]) {
  TEGULA_UNROLL
  for (int part = 0; part < kParts; ++part) {
    Words products = hn::Zero(kWords);
    Words words = hn::Zero(kWords);
    TEGULA_UNROLL
    for (int stripe = 0; stripe < stripes; ++stripe) {
      const Words v = LoadAt(kWords, from + stripe * kStripeBytes + part * kVectorBytes);
      const Words keyed = hn::Xor(v, KeysAt(keys + stripe, part));
      products = hn::Add(products, MultiplyLowHalves(keyed, hn::ShiftRight<32>(keyed)));
      words = hn::Add(words, v);
    }
    lanes[part] = hn::Add(lanes[part], hn::Add(products, hn::Shuffle01(words)));
  }
}

HWY_INLINE void Scramble(Words (&lanes)[kParts]) {
  const Words factor = hn::Set(kWords, kScrambleFactor);
  TEGULA_UNROLL
  for (int part = 0; part < kParts; ++part) {
    const Words mixed = hn::Xor(hn::Xor(lanes[part], hn::ShiftRight<kScrambleShift>(lanes[part])),
                                KeysAt(kKeys.secret + kSpanStripes, part));
    const Words upper = MultiplyLowHalves(hn::ShiftRight<32>(mixed), factor);
    lanes[part] = hn::Add(MultiplyLowHalves(mixed, factor), hn::ShiftLeft<32>(upper));
  }
}

}  // namespace

uint64_t HashLongInput(const std::byte* bytes, int size) {
  Words lanes[kParts];
  for (int part = 0; part < kParts; ++part) lanes[part] = KeysAt(kKeys.start, part);
  const std::byte* from = bytes;
  int stripes = StripesIn(size);
  for (; stripes >= kSpanStripes; stripes -= kSpanStripes, from += kSpanStripes * kStripeBytes) {
    AddStripes(from, kSpanStripes, kKeys.secret, lanes);
    Scramble(lanes);
  }
  for (int i = 0; i < stripes; ++i) AddStripes(from + i * kStripeBytes, 1, kKeys.secret + i, lanes);
  AddStripes(bytes + size - kStripeBytes, 1, kKeys.last_stripe, lanes);

  uint64_t sums[kHashLanes];
  for (int part = 0; part < kParts; ++part) {
    hn::StoreU(lanes[part], kWords, sums + part * kLanes<uint64_t>);
  }
  return FinishHash(sums, size, kKeys);
}

}  // namespace tegula::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tegula::cpu {

HWY_EXPORT(HashLongInput);

uint64_t HashBytes(const std::byte* bytes, int size) {
  if (size >= frame::kMinHashedBytes) return HWY_DYNAMIC_DISPATCH(HashLongInput)(bytes, size);
  std::byte extended[frame::kMinHashedBytes] = {};
  std::memcpy(extended, bytes, size);
  return HWY_DYNAMIC_DISPATCH(HashLongInput)(extended, sizeof extended);
}

}  // namespace tegula::cpu
#endif
