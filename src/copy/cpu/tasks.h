// Shares equal pieces of work among threads.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/portable.h"
#include "runtime/cpu.h"

namespace tegula::cpu {

// Calls run(begin, end) on ranges that together cover [0, count).
template <class Run>
void ForEachRange(int64_t count, int threads, const Run& run) {
  constexpr int kTasksPerThread = 4;  // So that a late thread holds up little.
  if (count == 0) return;
  const int64_t length = threads == 1 ? count : DivCeil(count, threads * kTasksPerThread);
  ParallelFor(DivCeil(count, length), threads,
              [&](int64_t task, int) { run(task * length, std::min(count, (task + 1) * length)); });
}

}  // namespace tegula::cpu
