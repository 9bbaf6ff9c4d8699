// Broadcasts on CUDA, with one kernel for every rank and inner extent.
//
// A thread writes one aligned chunk, then moves on by a whole number of steps of one axis: a hop.
// Its elements then keep their places relative to each other, so it finds them once, and however
// short the inner axes are, a chunk costs only its loads. A segment is one walk of the hopped axis.
#include <algorithm>

#include "broadcast/backends.h"
#include "copy/cuda/nest.cuh"
#include "runtime/cuda/warp.cuh"

namespace tegula::cuda {
namespace {

constexpr int64_t kMinHopBytes = kWarpSize * kChunkBytes;  // So that a warp's stores coalesce.
constexpr int64_t kMinChunkedRunBytes = 64;
constexpr int64_t kLineBytes = 128;

// Narrow words make a long pattern, which takes more hops to pay for.
constexpr int64_t HopsPerThread(int64_t word_size) { return word_size <= 2 ? 32 : 8; }

// Positions and lengths count words: the widest pieces that every access is aligned to.
struct BroadcastArgs {
  int64_t threads;
  Divisor threads_per_segment;
  int64_t segment_length;
  int64_t hop_length;
  int64_t hop_stride;  // Bytes, in the source.
  bool has_long_runs;
  std::byte* output;
  SourceNest source;
};

template <int kSize>
class Pattern {
 public:
  static constexpr int kWords = kChunkBytes / kSize;

  // The chunk at `start` of the segment that begins at `segment`. Words before the segment are
  // placed one hop back from where they next fall in it; if they never do, they are never read.
  __device__ Pattern(const BroadcastArgs& args, int64_t segment, int64_t start) {
    Place place{0, 0};
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      const bool early = start + i < 0;
      if (place.left == 0 || start + i == 0) {
        place = args.source.Locate(segment + start + i + (early ? args.hop_length : 0));
        if (early) place.offset -= args.hop_stride;
      }
      offsets_[i] = place.offset;
      adjacent_ = adjacent_ && place.offset == offsets_[0] + i * kSize;
      place = {place.offset + args.source.strides[0], place.left - 1};
    }
    adjacent_ = adjacent_ && args.has_long_runs;
  }

  __device__ bool adjacent() const { return kWords > 2 && adjacent_; }

  __device__ Words<> LoadAdjacent(const std::byte* base, const Bounds& bounds) const {
    return LoadBytes<1>(base + offsets_[0], kChunkBytes, bounds);
  }

  __device__ Words<> Gather(const std::byte* base) const {
    Words<> words;
#pragma unroll
    for (int i = 0; i < kWords; ++i) words.Fetch<kSize>(i, base + offsets_[i]);
    return words;
  }

  // Copies the words of the chunk at `start` that lie in the segment.
  __device__ void CopyPart(const std::byte* base, int64_t start, int64_t length,
                           std::byte* segment) const {
    Words<> words;
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      if (start + i >= 0 && start + i < length) words.Fetch<kSize>(i, base + offsets_[i]);
    }
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      if (start + i >= 0 && start + i < length)
        words.Write<kSize>(i, segment + (start + i) * kSize);
    }
  }

 private:
  int64_t offsets_[kWords];
  bool adjacent_ = true;
};

template <int kSize>
__device__ void WriteHops(const BroadcastArgs& args, int64_t thread) {
  constexpr int kWords = Pattern<kSize>::kWords;
  constexpr int kUnroll = kSize == 1 ? 2 : 4;
  const int64_t chunk = args.threads_per_segment.Split(thread);
  const int64_t segment = thread * args.segment_length;
  std::byte* const to = args.output + segment * kSize;
  int64_t start = chunk * kWords - ChunkOffset(to) / kSize;
  if (start >= args.segment_length) return;
  const Pattern<kSize> pattern(args, segment, start);
  const std::byte* base = args.source.data;
  const int64_t hop = args.hop_length;
  const auto store = [&](const Words<>& words) {
    words.Write<kChunkBytes>(0, to + start * kSize);
    base += args.hop_stride;
  };
  if (start < 0) {
    pattern.CopyPart(base, start, args.segment_length, to);
    start += hop;
    base += args.hop_stride;
  }
  const int64_t last = args.segment_length - kWords;
  if (args.hop_stride == 0 && start <= last) {
    const Words<> words = pattern.Gather(base);
    for (; start <= last; start += hop) store(words);
  } else if (pattern.adjacent()) {
    for (; start <= last; start += hop) store(pattern.LoadAdjacent(base, args.source.bounds));
  }
  while (start + (kUnroll - 1) * hop <= last) {
    Words<> batch[kUnroll];
#pragma unroll
    for (int i = 0; i < kUnroll; ++i) batch[i] = pattern.Gather(base + i * args.hop_stride);
#pragma unroll
    for (const Words<>& words : batch) {
      store(words);
      start += hop;
    }
  }
#pragma unroll 1
  for (; start <= last; start += hop) store(pattern.Gather(base));
  if (start < args.segment_length) pattern.CopyPart(base, start, args.segment_length, to);
}

template <int kSize>
__global__ void __launch_bounds__(kMoveBlockThreads)
    Broadcast(const __grid_constant__ BroadcastArgs args) {
  for (int64_t thread = ThreadInGrid(); thread < args.threads; thread += ThreadsInGrid()) {
    WriteHops<kSize>(args, thread);
  }
}

// The widest power of two, up to a chunk, that divides every run, stride and address.
int64_t WordSize(const Source& source, const std::byte* output) {
  uint64_t bits = kChunkBytes | source.Run() * source.element_size | ChunkOffset(source.data) |
                  ChunkOffset(output);
  for (int i = 0; i < source.axes.rank() - (source.Run() > 1 ? 1 : 0); ++i)
    bits |= source.axes[i].in_stride;
  return static_cast<int64_t>(bits & -bits);
}

SourceNest NestOfWords(const Source& source, int64_t word_size) {
  SourceNest nest(source);
  nest.rank = 0;
  const int64_t run_words = source.Run() * source.element_size / word_size;
  if (run_words > 1) nest.AddOuterAxis(run_words, word_size);
  for (int i = source.axes.rank() - (source.Run() > 1 ? 2 : 1); i >= 0; --i) {
    nest.AddOuterAxis(source.axes[i].extent, source.axes[i].in_stride);
  }
  if (nest.rank == 0) nest.AddOuterAxis(1, word_size);
  return nest;
}

// Hops along the outermost axis that is long enough for `wanted_hops`, or else the nearest to it.
void ChooseHop(int64_t length, int64_t word_size, int64_t wanted_hops, BroadcastArgs& args) {
  int64_t most_hops = 0;
  int64_t segment = length;
  for (int i = args.source.rank - 1; i >= 0; --i) {
    const int64_t extent = args.source.extents[i].value();
    const int64_t block = segment / extent;
    // Hops that are whole cache lines keep warps from sharing sectors, where the axis allows it.
    int64_t period = StepsToAlign(block * word_size, kLineBytes);
    if (period * wanted_hops > extent) period = StepsToAlign(block * word_size, kChunkBytes);
    const int64_t steps = RoundUp(
        std::max(DivCeil(extent, wanted_hops), DivCeil(kMinHopBytes, block * word_size)), period);
    if (const int64_t hops = DivCeil(extent, steps); 2 * hops > 3 * most_hops) {
      most_hops = hops;
      args.segment_length = segment;
      args.hop_length = steps * block;
      args.hop_stride = steps * args.source.strides[i];
    }
    segment = block;
  }
}

}  // namespace

void RunBroadcast(std::string_view call, const Source& source, std::byte* output,
                  const Context& context) {
  const int64_t word_size = WordSize(source, output);
  const int64_t bytes = source.size() * source.element_size;
  BroadcastArgs args{.has_long_runs = source.Run() * source.element_size >= kMinChunkedRunBytes,
                     .output = output,
                     .source = NestOfWords(source, word_size)};
  const int64_t length = bytes / word_size;
  ChooseHop(length, word_size, ItemsPerThread(bytes / kChunkBytes, HopsPerThread(word_size)), args);
  args.threads_per_segment = Divisor(args.hop_length * word_size / kChunkBytes);
  args.threads = length / args.segment_length * args.threads_per_segment.value();
  const Stream stream(call, context);
  WithAccessSize(word_size,
                 [&](auto size) { stream.Launch(Broadcast<size()>, GridFor(args.threads), args); });
}

}  // namespace tegula::cuda
