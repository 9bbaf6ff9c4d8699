#include "emulator/block.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <memory>
#include <numeric>
#include <random>
#include <vector>

#include "emulator/fiber.h"

namespace tegula::emulator {
namespace {

// What a shuffle reads from a lane that takes no part.
constexpr int64_t kUndefined = 0x5EED'BAD5'5EED'BAD5;
constexpr int kMaxYields = 1 << 24;

struct PendingCopy {
  void* to;
  const void* from;
  size_t bytes;
  size_t zero_bytes;
  size_t batch;
};

void ThreadBody();

struct Thread {
  Fiber fiber{ThreadBody};
  bool returned = false;
  int line = 0;  // Of the barrier or collective that it waits at.
  WarpOp op = WarpOp::kSync;
  uint32_t mask = 0;
  int source = 0;
  int64_t value = 0;
  int64_t result = 0;
  std::vector<PendingCopy> copies;
  size_t open_batch = 0;
};

struct Block {
  const std::function<void()>* kernel = nullptr;
  std::vector<Thread*> threads;
  std::vector<unsigned> ready;             // The last one runs next.
  uint32_t waiting[kMaxThreads / kLanes];  // Each warp's lanes that are in a collective.
  int running = 0;
  int yields = 0;
  int barrier_line = 0;
  Votes arrived;
  Votes released;
  std::vector<uint8_t> shared;
  std::minstd_rand random;
};

// Never destroyed, since the fibers never end.
Block& block = *new Block;

Thread& Current() { return *block.threads[threadIdx.x]; }

template <class... Parts>
[[noreturn]] void Abort(const Parts&... parts) {
  ((std::cerr << "emulated block " << blockIdx.x << ": ") << ... << parts) << '\n';
  std::abort();
}

// Schedules the lanes of `mask` in one of 512 orders.
void Wake(unsigned warp, uint32_t mask) {
  const auto bits = static_cast<unsigned>(block.random() >> 8);
  for (unsigned i = 0; i < kLanes; ++i) {
    const unsigned lane = (i * (bits | 1) + (bits >> 5)) % kLanes;
    if ((mask >> lane & 1) != 0) block.ready.push_back(warp * kLanes + lane);
  }
}

void WakeAll() {
  unsigned warps[kMaxThreads / kLanes];
  const unsigned count = (blockDim.x + kLanes - 1) / kLanes;
  std::iota(warps, warps + count, 0);
  std::shuffle(warps, warps + count, block.random);
  for (unsigned i = 0; i < count; ++i) {
    uint32_t mask = 0;
    for (unsigned lane = 0; lane < kLanes && warps[i] * kLanes + lane < blockDim.x; ++lane) {
      mask |= uint32_t{!block.threads[warps[i] * kLanes + lane]->returned} << lane;
    }
    Wake(warps[i], mask);
  }
}

void ReleaseBarrierIfFull() {
  if (block.running == 0 || block.arrived.cast < block.running) return;
  block.released = std::exchange(block.arrived, {});
  WakeAll();
}

void ThreadBody() {
  (*block.kernel)();
  Thread& thread = Current();
  thread.returned = true;
  thread.copies.clear();
  --block.running;
  ReleaseBarrierIfFull();
  thread.fiber.Suspend();
}

template <class Fn>
void ForEachLane(uint32_t mask, Fn&& fn) {
  for (; mask != 0; mask &= mask - 1) fn(std::countr_zero(mask));
}

int64_t Combine(WarpOp op, int64_t a, int64_t b) {
  if (op == WarpOp::kAdd) return a + b;
  if (op == WarpOp::kMin) return std::min(a, b);
  if (op == WarpOp::kMax) return std::max(a, b);
  return op == WarpOp::kAnd ? a & b : a | b;
}

void ComputeResults(Thread* const* lanes, WarpOp op, uint32_t mask) {
  if (op == WarpOp::kShuffle) {
    ForEachLane(mask, [&](int lane) {
      const int source = lanes[lane]->source;
      lanes[lane]->result = (mask >> source & 1) != 0 ? lanes[source]->value : kUndefined;
    });
  } else if (op == WarpOp::kMatch) {
    ForEachLane(mask, [&](int lane) {
      lanes[lane]->result = 0;
      ForEachLane(mask, [&](int other) {
        lanes[lane]->result |= int64_t{lanes[lane]->value == lanes[other]->value} << other;
      });
    });
  } else if (op != WarpOp::kSync) {
    int64_t total = lanes[std::countr_zero(mask)]->value;
    ForEachLane(mask & (mask - 1),
                [&](int lane) { total = Combine(op, total, lanes[lane]->value); });
    ForEachLane(mask, [&](int lane) { lanes[lane]->result = total; });
  }
}

// Ends the collective of `last` if it has all its lanes. Some may still be in another one.
void FinishCollective(unsigned warp, const Thread& last) {
  Thread* const* lanes = &block.threads[size_t{warp} * kLanes];
  bool complete = true;
  ForEachLane(last.mask, [&](int lane) {
    const Thread& other = *lanes[lane];
    if (other.mask != last.mask) {
      complete = false;
    } else if (other.op != last.op || other.line != last.line) {
      Abort("divergent collective: warp ", warp, " is at lines ", last.line, " and ", other.line);
    }
  });
  if (!complete) return;
  ComputeResults(lanes, last.op, last.mask);
  block.waiting[warp] &= ~last.mask;
  Wake(warp, last.mask);
}

[[noreturn]] void ReportDeadlock() {
  unsigned stuck = 0;
  while (block.threads[stuck]->returned) ++stuck;
  Abort("deadlock: thread ", stuck, " waits at line ", block.threads[stuck]->line,
        " for threads that have returned or wait elsewhere");
}

void RunBlock() {
  std::ranges::fill(block.shared, static_cast<uint8_t>(block.random() >> 8 | 0x81));
  std::ranges::fill(block.waiting, 0);
  block.running = static_cast<int>(blockDim.x);
  block.yields = 0;
  for (unsigned i = 0; i < blockDim.x; ++i) block.threads[i]->returned = false;
  WakeAll();
  while (!block.ready.empty()) {
    threadIdx.x = block.ready.back();
    block.ready.pop_back();
    Current().fiber.Resume();
  }
  if (block.running != 0) ReportDeadlock();
}

}  // namespace

void RunGrid(unsigned blocks, unsigned threads, size_t shared_bytes,
             const std::function<void()>& kernel) {
  while (block.threads.size() < threads) block.threads.push_back(new Thread);
  block.kernel = &kernel;
  block.shared = std::vector<uint8_t>(shared_bytes);
  gridDim = blocks;
  blockDim = threads;
  // A step that is coprime to the count visits every block once.
  uint64_t step = block.random();
  while (std::gcd(step, uint64_t{blocks}) != 1) ++step;
  for (uint64_t turn = 1; turn <= blocks; ++turn) {
    blockIdx.x = turn * step % blocks;
    RunBlock();
  }
}

void* DynamicShared() { return block.shared.data(); }

int64_t WarpCollective(WarpOp op, uint32_t mask, int64_t value, int source, int line) {
  const unsigned warp = threadIdx.x / kLanes;
  const uint32_t own_bit = 1U << threadIdx.x % kLanes;
  if ((mask & own_bit) == 0) {
    Abort("divergent collective: the mask at line ", line, " omits its caller, ", threadIdx.x);
  }
  Thread& thread = Current();
  thread.op = op;
  thread.mask = mask;
  thread.value = value;
  thread.source = source;
  thread.line = line;
  block.waiting[warp] |= own_bit;
  if ((block.waiting[warp] & mask) == mask) FinishCollective(warp, thread);
  thread.fiber.Suspend();
  return thread.result;
}

Votes BlockBarrier(bool vote, int line) {
  if (block.arrived.cast != 0 && block.barrier_line != line) {
    Abort("divergent barrier: threads are at lines ", block.barrier_line, " and ", line);
  }
  Thread& thread = Current();
  thread.line = block.barrier_line = line;
  block.arrived = {block.arrived.yes + int{vote}, block.arrived.cast + 1};
  ReleaseBarrierIfFull();
  thread.fiber.Suspend();
  return block.released;
}

void Yield() {
  if (++block.yields > kMaxYields) Abort("deadlock: thread ", threadIdx.x, " spins forever");
  block.ready.insert(block.ready.begin(), threadIdx.x);
  Current().fiber.Suspend();
}

void StartCopy(void* to, const void* from, size_t bytes, size_t zero_bytes) {
  if ((reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from)) % bytes != 0) {
    Abort("an asynchronous copy of ", bytes, " bytes is misaligned");
  }
  Current().copies.push_back({to, from, bytes - zero_bytes, zero_bytes, Current().open_batch});
}

void CommitCopies() { ++Current().open_batch; }

void AwaitCopies(size_t batches_left) {
  std::erase_if(Current().copies, [&](const PendingCopy& copy) {
    if (copy.batch + batches_left >= Current().open_batch) return false;
    std::memcpy(copy.to, copy.from, copy.bytes);
    std::memset(static_cast<char*>(copy.to) + copy.bytes, 0, copy.zero_bytes);
    return true;
  });
}

}  // namespace tegula::emulator
