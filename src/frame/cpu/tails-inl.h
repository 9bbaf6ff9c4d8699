// Writing and reading the unary tails of a block.
#if defined(TEGULA_FRAME_CPU_TAILS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TEGULA_FRAME_CPU_TAILS_INL_H_
#undef TEGULA_FRAME_CPU_TAILS_INL_H_
#else
#define TEGULA_FRAME_CPU_TAILS_INL_H_
#endif

#include "frame/cpu/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tegula::cpu::HWY_NAMESPACE::bytewise {

// Appends bits to a stream, lowest first. May write 8 bytes past them.
class BitWriter {
 public:
  static constexpr uint64_t kMostBits = 56;

  explicit BitWriter(uint8_t* to) : to_(to) {}

  HWY_INLINE void Append(uint64_t code, uint64_t bits) {
    pending_ |= code << used_;
    used_ += bits;
    std::memcpy(to_, &pending_, sizeof pending_);
    to_ += used_ / 8;
    pending_ >>= used_ & ~uint64_t{7};
    used_ %= 8;
  }

  uint8_t* End() const { return to_ + (used_ != 0 ? 1 : 0); }

 private:
  uint8_t* to_;
  uint64_t pending_ = 0;
  uint64_t used_ = 0;
};

// The tails of each eight lengths, end to end. Right only where they take fewer than 32 bits.
HWY_INLINE Vec<uint64_t> JoinEightTails(Bytes lengths) {
  constexpr Tag<uint32_t> quads;
  constexpr Tag<uint64_t> octets;
  auto ends = hn::BitCast(quads, lengths);
  ends = hn::Add(ends, hn::ShiftLeft<8>(ends));
  ends = hn::Add(ends, hn::ShiftLeft<16>(ends));
  const auto one = hn::Set(quads, 1);
  const auto low_bits = hn::Set(quads, 31);
  const auto total = hn::And(hn::ShiftRight<24>(ends), low_bits);
  // A length of zero repeats the mark before it, or sets the lowest bit, which is shifted out.
  const auto marks = hn::Or(
      hn::Or(one << hn::And(ends, low_bits), one << hn::And(hn::ShiftRight<8>(ends), low_bits)),
      hn::Or(one << hn::And(hn::ShiftRight<16>(ends), low_bits), one << total));
  const auto starts = hn::BitCast(quads, hn::ShiftLeft<32>(hn::BitCast(octets, total)));
  const auto placed = hn::ShiftRight<1>(marks) << starts;
  return hn::ShiftRight<32>(hn::BitCast(octets, hn::Or(placed, hn::Shuffle2301(placed))));
}

// Runs of tails, each as one code of at most BitWriter::kMostBits, or else marked by more bits.
struct TailRuns {
  static constexpr int kLengths = 512;
  // Longer where empty tails were not left out.
  static constexpr int kRunLengths = kHasMaskRegisters ? 16 : 32;
  static constexpr int kRuns = kLengths / kRunLengths;

  // Returns the bits of all the tails.
  HWY_INLINE int64_t Join(const uint8_t* lengths) {
    constexpr Tag<uint64_t> d;
    constexpr int kWords = kLanes<uint64_t>;
    auto total = hn::Zero(d);
    for (int i = 0; i < kLengths; i += kStep) {
      const Bytes v = Load(lengths + i);
      const auto sums = hn::SumsOf8(v);
      total = total + sums;
      hn::Store(JoinEightTails(v), d, codes + i / 8);
      hn::Store(sums + hn::ShiftLeft<6>(hn::ShiftRight<5>(sums)), d, bits + i / 8);
    }
    for (int count = kLengths / 16; count >= kRuns; count /= 2) {
      for (int i = 0; i < count; i += kWords) {
        const auto bits_a = hn::Load(d, bits + 2 * i), bits_b = hn::Load(d, bits + 2 * i + kWords);
        const auto code_a = hn::Load(d, codes + 2 * i),
                   code_b = hn::Load(d, codes + 2 * i + kWords);
        const auto first_bits = hn::ConcatEven(d, bits_b, bits_a);
        const auto second = hn::ConcatOdd(d, code_b, code_a) << (first_bits & hn::Set(d, 63));
        hn::Store(hn::ConcatEven(d, code_b, code_a) | second, d, codes + i);
        hn::Store(first_bits + hn::ConcatOdd(d, bits_b, bits_a), d, bits + i);
      }
    }
    return FoldLanes(total, [](auto a, auto b) TEGULA_SIMD_LAMBDA { return a + b; });
  }

  HWY_ALIGN uint64_t codes[kLengths / 8];
  HWY_ALIGN uint64_t bits[kLengths / 8];
};

// Writes tails of the given lengths, of which zero is no tail, and pads the lengths in place.
// Returns the end of the tails, or null if that is past `limit`.
HWY_INLINE uint8_t* WriteTails(uint8_t* lengths, int count, uint8_t* to, const uint8_t* limit) {
  static_assert(frame::kBlockBytes % TailRuns::kLengths == 0);
  std::memset(lengths + count, 0, frame::Pad(count, TailRuns::kLengths) - count);
  int64_t room = 8 * (limit - to);
  BitWriter writer(to);
  for (int first = 0; first < count; first += TailRuns::kLengths) {
    TailRuns runs;
    room -= runs.Join(lengths + first);
    if (room < 0) return nullptr;
    _Pragma("GCC unroll 4") for (int run = 0; run < TailRuns::kRuns; ++run) {
      if (HWY_LIKELY(runs.bits[run] <= BitWriter::kMostBits)) {
        writer.Append(runs.codes[run], runs.bits[run]);
        continue;
      }
      _Pragma("GCC unroll 1") for (int i = 0; i < TailRuns::kRunLengths; ++i) {
        const uint8_t tail = lengths[first + run * TailRuns::kRunLengths + i];
        writer.Append((uint64_t{1} << tail) >> 1, tail);
      }
    }
  }
  return writer.End();
}

// Writes a mark for the start of the tails and one for the end of each: `escapes` times the
// position of its last bit, modulo 32. Returns the number of tails, or stops once it is above
// `most`. `size` is a multiple of 4.
HWY_INLINE int64_t ReadTails(const uint8_t* from, int size, int escapes, int most, uint8_t* marks) {
  *marks++ = -escapes;
  int64_t count = 0;
  int64_t i = 0;
  if constexpr (kHasMaskRegisters) {
    HWY_ALIGN uint8_t multiples[kStep];
    for (int bit = 0; bit < kStep; ++bit) multiples[bit] = bit * escapes;
    const Bytes by_bit = Load(multiples);
    for (; i + 16 <= size && count <= most; i += 16) {
      TEGULA_UNROLL
      for (const int first : {0, kStep}) {
        const Flags ends = LoadFlags(from + i, first);
        StoreFlagged(ends, by_bit, marks + count);
        count += Count(ends);
      }
    }
  }
  for (; i < size && count <= most; i += 4) {
    TEGULA_UNROLL
    for (int byte = 0; byte < 4; ++byte) {
      const uint64_t start = 8 * byte * escapes % frame::kCells * 0x0101'0101'0101'0101ULL;
      const uint8_t ends = from[i + byte];
      const uint64_t eight = kBitPositions[ends] * escapes + start;
      std::memcpy(marks + count, &eight, sizeof eight);
      count += std::popcount(ends);
    }
  }
  return count;
}

}  // namespace tegula::cpu::HWY_NAMESPACE::bytewise
HWY_AFTER_NAMESPACE();

#endif  // TEGULA_FRAME_CPU_TAILS_INL_H_
