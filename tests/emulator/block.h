// Runs a CUDA grid on the host: blocks one after another, and a block's threads as fibers.
//
// A thread runs until it meets a barrier or a warp collective. Blocks, warps and lanes take their
// turns in a shuffled order, and a warp runs ahead as far as it can, so a missing barrier shows as
// a wrong result. A deadlock or a divergent collective aborts. For one host thread at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

// NOLINTBEGIN: these names are CUDA's.
struct dim3 {
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  unsigned x, y, z;
};

// Grids and blocks have one dimension.
inline dim3 threadIdx{0, 0, 0}, blockIdx{0, 0, 0}, blockDim, gridDim;
// NOLINTEND

namespace tegula::emulator {

inline constexpr int kLanes = 32;
inline constexpr int kMaxThreads = 1024;

void RunGrid(unsigned blocks, unsigned threads, size_t shared_bytes,
             const std::function<void()>& kernel);

// Sized exactly and filled with noise before each block.
void* DynamicShared();

enum class WarpOp { kSync, kShuffle, kBallot, kMatch, kAdd, kMin, kMax, kAnd, kOr };

// Waits for the lanes in `mask`, which must all come from source line `line`. `source` is the
// lane that a shuffle reads.
int64_t WarpCollective(WarpOp op, uint32_t mask, int64_t value, int source, int line);

struct Votes {
  int yes = 0;
  int cast = 0;
};

// Waits for every thread that has not returned. They must all come from source line `line`.
Votes BlockBarrier(bool vote, int line);

// Lets every other thread that can run do so first.
void Yield();

// An asynchronous copy lands only when its thread waits for it.
void StartCopy(void* to, const void* from, size_t bytes, size_t zero_bytes);
void CommitCopies();
void AwaitCopies(size_t batches_left);

}  // namespace tegula::emulator
