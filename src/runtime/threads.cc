#include <pthread.h>
#include <tbb/info.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <atomic>

#include "core/message.h"
#include "runtime/cpu.h"
#include "tegula/runtime.h"

namespace tegula {
namespace {

constexpr int kMaxThreads = 1024;

std::atomic<int> chosen_threads = 0;  // Zero until SetNumThreads is called.

// TBB's workers do not exist in a forked child, and one may have held a lock at the fork.
std::atomic<bool> in_forked_child = false;

}  // namespace

void SetNumThreads(int64_t count) {
  if (count < 1 || count > kMaxThreads) {
    Fail("set_num_threads", "the count is ", count, "; pass from 1 to ", kMaxThreads);
  }
  chosen_threads = static_cast<int>(count);
}

int GetNumThreads() {
  if (in_forked_child) return 1;
  if (const int chosen = chosen_threads; chosen != 0) return chosen;
  static const int available = std::min(tbb::info::default_concurrency(), kMaxThreads);
  return available;
}

void cpu::RunOnThreads(int64_t tasks, int threads, const std::function<void(int64_t, int)>& run) {
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { in_forked_child = true; });
  std::atomic<int64_t> next = 0;
  const auto work = [&](int worker) {
    for (int64_t task = next++; task < tasks; task = next++) run(task, worker);
  };
  const auto workers = static_cast<int>(std::min<int64_t>(threads, tasks));
  tbb::parallel_for(0, workers, work, tbb::simple_partitioner());
}

}  // namespace tegula
