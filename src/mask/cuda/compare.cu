// Compares into a mask. A thread takes 32 bytes of one row, or 8 elements if those are more, and
// tests all the elements of a word at once: one at a time, narrow ones could not keep up with
// memory.
#include "copy/cuda/nest.cuh"
#include "mask/backends.h"
#include "runtime/cuda/warp.cuh"

namespace tegula::cuda {
namespace {

// Arithmetic on the elements of a word. A test leaves its verdict in the top bit of each.
template <int kSize>
struct Packed {
  static constexpr int kWordSize = kSize == 8 ? 8 : 4;
  using Word = Unsigned<kWordSize>;
  static constexpr int kElements = kWordSize / kSize;
  static constexpr int kTopBit = 8 * kSize - 1;
  static constexpr Word kOnes = InEveryElement<kSize>(Word{1});
  static constexpr Word kTops = kOnes << kTopBit;

  __device__ static Word Repeat(uint64_t element) { return static_cast<Word>(element) * kOnes; }

  // Toggles `fold`, the low bits of one element, in the elements whose top bit is set.
  __device__ static Word Fold(Word word, Word fold) {
    return word ^ (word >> kTopBit & kOnes) * fold;
  }

  // As unsigned numbers. Setting the top bits first keeps a borrow within its element.
  __device__ static Word AtLeast(Word a, Word b) {
    return (a & ~b) | (~(a ^ b) & ((a | kTops) - (b & ~kTops)));
  }

  // Shifts the verdicts into the low end of `bits`. The product lines them up at the top.
  __device__ static uint32_t Append(uint32_t bits, Word verdicts) {
    constexpr uint32_t kGather = kSize == 1 ? 0x0020'4081 : kSize == 2 ? 0x8001 : 1;
    const auto tops = static_cast<uint32_t>((verdicts & kTops) >> (8 * kWordSize - 32));
    return __funnelshift_l(tops * kGather, bits, kElements);
  }
};

// A key is in a range if it is past one end but not the other. If the range wraps, the reverse.
template <int kSize>
class PackedRangeTest {
  using P = Packed<kSize>;
  using Word = typename P::Word;

 public:
  __device__ PackedRangeTest(const RangeTest& test, uint64_t ones)
      : fold_(static_cast<Word>(test.fold)),
        begin_(P::Repeat(test.low)),
        end_(P::Repeat((test.low + test.span + 1) & ones)),
        invert_(test.invert != (end_ <= begin_)) {}

  __device__ bool invert() const { return invert_; }
  __device__ Word operator()(Word word) const {
    const Word key = P::Fold(word, fold_);
    return P::AtLeast(key, begin_) ^ P::AtLeast(key, end_);
  }

 private:
  Word fold_;
  Word begin_;
  Word end_;
  bool invert_;
};

template <int kSize, bool kFloats>
class PackedPairTest {
  using P = Packed<kSize>;
  using Word = typename P::Word;

 public:
  __device__ PackedPairTest(const TotalOrder& order, const PairTest& test)
      : flip_(kFloats ? P::kTops : P::Repeat(order.flip)),
        nan_bias_(P::Repeat(order.fold - order.max_magnitude)),
        less_(test.less ? P::kTops : 0),
        equal_(test.equal ? P::kTops : 0),
        greater_(test.greater ? P::kTops : 0) {}

  __device__ Word operator()(Word a, Word b) const {
    constexpr Word kLow = ~P::kTops;
    constexpr Word kFold = kFloats ? (Word{1} << P::kTopBit) - 1 : 0;
    const Word key_a = P::Fold(a, kFold) ^ flip_;
    const Word key_b = P::Fold(b, kFold) ^ flip_;
    const Word zeros = kFloats ? ~(((a | b) & kLow) + kLow) : 0;
    const Word nans = kFloats ? ((a & kLow) + nan_bias_) | ((b & kLow) + nan_bias_) : 0;
    const Word at_least = P::AtLeast(key_a, key_b) | zeros;
    const Word at_most = P::AtLeast(key_b, key_a) | zeros;
    return ((at_least & ((at_most & equal_) | (~at_most & greater_))) | (~at_least & less_)) &
           ~nans;
  }

 private:
  Word flip_;
  Word nan_bias_;  // Carries into the top bit of a magnitude that is a NaN.
  Word less_;
  Word equal_;
  Word greater_;
};

constexpr int64_t kUnitsPerThread = 4;

template <int kSize>
constexpr int kUnitChunks = kSize == 8 ? 4 : 2;
template <int kSize>
constexpr int kUnitColumns = kUnitChunks<kSize>* kChunkBytes / kSize;

struct CompareArgs {
  MaskGrid grid;
  Divisor units_per_row;
  TotalOrder order;
  CompareMode mode;
  PairTest pair_test;
  Threshold threshold;
  const std::byte* element;  // If not null, it takes the place of `threshold`.
  SourceNest input;
  SourceNest other;
  TargetNest mask;
};

template <int kSize, class Test, class... Inputs>
__device__ uint32_t TestWords(const Test& test, const Inputs&... inputs) {
  using P = Packed<kSize>;
  uint32_t bits = 0;
#pragma unroll
  for (int i = kUnitColumns<kSize> / P::kElements - 1; i >= 0; --i) {
    bits = P::Append(bits, test(inputs.template Get<P::kWordSize>(i)...));
  }
  return bits;
}

template <int kBytes>
__device__ void StoreBits(uint32_t bits, int count, std::byte* to) {
  if (count > 8 * (kBytes - 1) && reinterpret_cast<uintptr_t>(to) % kBytes == 0) {
    *reinterpret_cast<Unsigned<kBytes>*>(to) = static_cast<Unsigned<kBytes>>(bits);
    return;
  }
#pragma unroll
  for (int i = 0; i < kBytes; ++i) {
    if (8 * i < count) to[i] = static_cast<std::byte>(bits >> (8 * i));
  }
}

template <int kSize, class Test, class... Nests>
__device__ void CompareUnits(const CompareArgs& args, const Test& test, bool invert,
                             const Nests&... inputs) {
  constexpr int kColumns = kUnitColumns<kSize>;
  const int64_t units = args.grid.rows * args.units_per_row.value();
  for (int64_t unit = ThreadInGrid(); unit < units; unit += ThreadsInGrid()) {
    int64_t row = unit;
    const int64_t col = args.units_per_row.Split(row) * kColumns;
    const auto count = static_cast<int>(min(args.grid.cols - col, int64_t{kColumns}));
    const int64_t position = row * args.grid.cols + col;
    const uint32_t bits =
        TestWords<kSize>(test, LoadElements<kSize, kUnitChunks<kSize>>(inputs, position, count)...);
    StoreBits<kColumns / 8>((invert ? ~bits : bits) & LowBits(count), count,
                            args.mask.At(row * args.grid.RowBytes() + (col >> 3)));
  }
}

template <int kSize>
__global__ void __launch_bounds__(kMoveBlockThreads)
    CompareToThreshold(const __grid_constant__ CompareArgs args) {
  const Threshold threshold =
      args.element == nullptr ? args.threshold
                              : ThresholdOfElement(args.order, LoadElement<kSize>(args.element));
  const PackedRangeTest<kSize> test(RangeTestFor(args.order, args.mode, threshold),
                                    args.order.ones);
  CompareUnits<kSize>(args, test, test.invert(), args.input);
}

template <int kSize, bool kFloats>
__global__ void __launch_bounds__(kMoveBlockThreads)
    ComparePairs(const __grid_constant__ CompareArgs args) {
  const PackedPairTest<kSize, kFloats> test(args.order, args.pair_test);
  CompareUnits<kSize>(args, test, args.pair_test.invert, args.input, args.other);
}

template <int kSize>
void Launch(const CompareProblem& problem, const Stream& stream) {
  const MaskGrid grid = problem.grid.Merged(problem.mask.IsFlat());
  const bool pairs = problem.form == CompareProblem::kTensor;
  const CompareArgs args{grid,
                         Divisor(DivCeil(grid.cols, kUnitColumns<kSize>)),
                         problem.order,
                         problem.mode,
                         PairTest::Of(problem.mode),
                         problem.threshold,
                         problem.form == CompareProblem::kElement ? problem.other.data : nullptr,
                         SourceNest(problem.input),
                         pairs ? SourceNest(problem.other) : SourceNest(),
                         TargetNest(problem.mask)};
  const auto kernel = !pairs                    ? CompareToThreshold<kSize>
                      : problem.order.IsFloat() ? ComparePairs<kSize, true>
                                                : ComparePairs<kSize, false>;
  stream.Launch(kernel, LoopingGridFor(grid.rows * args.units_per_row.value(), kUnitsPerThread),
                args);
}

}  // namespace

void RunMask(const CompareProblem& problem, const Context& context) {
  const Stream stream(problem.call, context);
  WithWidth(problem.input.element_size, [&](auto zero) { Launch<sizeof zero>(problem, stream); });
}

}  // namespace tegula::cuda
