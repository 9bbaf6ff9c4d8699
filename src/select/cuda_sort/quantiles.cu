// The three ways that quantiles end: in registers, in a sorted slice, or after a selection.
#include <algorithm>
#include <type_traits>

#include "select/cuda_sort/held_tile.cuh"
#include "select/cuda_sort/launch.h"

namespace tegula::cuda::sort {
namespace {

constexpr int kThreads = 256;

// Some of the call's quantiles. They travel as a kernel's parameters, which may take 4 KiB, since a
// copy from the host could wait and could not be captured in a graph.
class Batch {
 public:
  static constexpr int kMaxCount = 40;

  Batch(const SelectProblem& problem, int64_t first, int64_t count)
      : interpolator_(problem.MakeInterpolator()),
        result_size_(SizeOf(QuantileDType(problem.dtype, problem.method))),
        first_(first),
        count_(static_cast<int>(std::min<int64_t>(count, kMaxCount))),
        sides_(problem.interpolates() ? 2 : 1) {
    for (int i = 0; i < count_ * sides_; ++i) rules_[i] = problem.RuleAt(first * sides_ + i);
  }

  __device__ int count() const { return count_; }

  // A quantile has a lower side, and an upper one if it interpolates.
  __device__ int sides() const { return sides_; }
  __device__ const RankRule& RuleOf(int quantile, int side) const {
    return rules_[quantile * sides_ + side];
  }

  // Writes a quantile from the positions of its sides. `numbers` leaves out the NaNs.
  template <class Key>
  __device__ void Write(const Slice<Key>& slice, int quantile, int64_t low, int64_t high,
                        int64_t numbers) const {
    using Bits = std::make_unsigned_t<Key>;
    Store(slice.input().values + slice.out(first_ + quantile) * result_size_, quantile,
          static_cast<Bits>(slice.Load(low)), static_cast<Bits>(slice.Load(high)), numbers);
  }

 private:
  // Out of line, since it is long, and the same for every kernel.
  [[gnu::noinline]] __device__ void Store(std::byte* to, int quantile, uint64_t low, uint64_t high,
                                          int64_t numbers) const {
    const uint64_t bits =
        sides_ == 1 ? low : interpolator_(low, high, RuleOf(quantile, 0).q, numbers);
    if (result_size_ == 1) *reinterpret_cast<uint8_t*>(to) = static_cast<uint8_t>(bits);
    if (result_size_ == 2) *reinterpret_cast<uint16_t*>(to) = static_cast<uint16_t>(bits);
    if (result_size_ == 4) *reinterpret_cast<uint32_t*>(to) = static_cast<uint32_t>(bits);
    if (result_size_ == 8) *reinterpret_cast<uint64_t*>(to) = bits;
  }

  Interpolator interpolator_;
  int64_t result_size_;
  int64_t first_;
  int count_;
  int sides_;
  RankRule rules_[2 * kMaxCount];
};

static_assert(sizeof(Input) + sizeof(PlaneOrder<int64_t>) + sizeof(Holding) + sizeof(Batch) <=
              4096);

template <class Fn>
void ForEachBatch(const SelectProblem& problem, const Fn& fn) {
  for (int64_t first = 0; first < problem.result_count; first += Batch::kMaxCount) {
    fn(Batch(problem, first, problem.result_count - first));
  }
}

// The slice is read once, and every rank descends the same planes.
template <class H>
__global__ void __launch_bounds__(H::kMaxThreads)
    FindHeldQuantiles(const __grid_constant__ Input input,
                      const __grid_constant__ PlaneOrder<typename H::Key> order,
                      const Holding holding, const __grid_constant__ Batch batch) {
  HeldTile<H> tile(input, order, holding);
  const int nans = input.rule.nans == NanRule::kNone ? 0 : tile.CountNans();
#pragma unroll 1
  for (int quantile = 0; quantile < batch.count(); ++quantile) {
    int low = 0;
    int high = 0;
#pragma unroll 1
    for (int side = 0; side < batch.sides(); ++side) {
      high = tile.Find(batch.RuleOf(quantile, side).For(tile.length(), nans));
      if (side == 0) low = high;
    }
    if (tile.part() == 0 && tile.index() < input.slice_count) {
      batch.Write(tile.slice(), quantile, low, high, tile.length() - nans);
    }
  }
}

// How many elements of a sorted slice come before its NaNs.
template <class Key>
__device__ inline int64_t CountNumbers(const Slice<Key>& slice, const WideOrder<Key>& order) {
  const auto is_nan = [&](int64_t position) { return order(slice.Load(position)) == order.kMax; };
  int64_t high = slice.input().slice_length;
  if (slice.input().rule.nans == NanRule::kNone || !is_nan(high - 1)) return high;
  int64_t low = 0;
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    if (is_nan(middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

// Lanes take neighbouring slices, whose results lie together, and warps share out the quantiles.
template <class Key>
__global__ void __launch_bounds__(kThreads)
    LookUpQuantiles(const __grid_constant__ Input input, const WideOrder<Key> order,
                    const __grid_constant__ Batch batch) {
  const int64_t index = int64_t{blockIdx.x} * kWarpSize + Lane();
  if (index >= input.slice_count || WarpInBlock() >= batch.count()) return;
  const Slice<Key> slice(input, index);
  const int64_t length = input.slice_length;
  const int64_t numbers = CountNumbers(slice, order);
  for (int quantile = WarpInBlock(); quantile < batch.count(); quantile += kThreads / kWarpSize) {
    const auto rank = [&](int side) {
      return batch.RuleOf(quantile, side).For(length, length - numbers);
    };
    batch.Write(slice, quantile, rank(0), rank(batch.sides() - 1), numbers);
  }
}

template <class Key>
__global__ void __launch_bounds__(kThreads)
    CombineSides(const __grid_constant__ Input input, const CombineStep step,
                 const __grid_constant__ Batch batch) {
  const int64_t index = ThreadInGrid();
  if (index >= input.slice_count) return;
  const auto nans = static_cast<int64_t>(step.states[index].bracket.counts[kNans]);
  batch.Write(Slice<Key>(input, index), 0, 0, batch.sides() - 1, step.full_length - nans);
}

}  // namespace

void Launch(const Stream& stream, const Input& input, const HeldQuantilesStep& step) {
  const BlockShape& block = step.holding.block;
  const Grid grid{DivCeil(input.slice_count, block.slices), block.threads()};
  WithHolder(input, step.holding, [&]<class H>(H) {
    const PlaneOrder<typename H::Key> order(input.dtype);
    ForEachBatch(input, [&](const Batch& batch) {
      stream.Launch(FindHeldQuantiles<H>, grid, input, order, step.holding, batch);
    });
  });
}

void Launch(const Stream& stream, const Input& input, const LookUpStep&) {
  WithWidth(input.element_size, [&]<class Key>(Key) {
    ForEachBatch(input, [&](const Batch& batch) {
      stream.Launch(LookUpQuantiles<Key>, {DivCeil(input.slice_count, kWarpSize), kThreads}, input,
                    WideOrder<Key>(input.dtype), batch);
    });
  });
}

void Launch(const Stream& stream, const Input& input, const CombineStep& step) {
  WithWidth(input.element_size, [&]<class Key>(Key) {
    stream.Launch(CombineSides<Key>, {DivCeil(input.slice_count, kThreads), kThreads}, input, step,
                  Batch(input, step.result, 1));
  });
}

}  // namespace tegula::cuda::sort
