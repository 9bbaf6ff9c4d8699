// Writes an output that a kernel can only make a tile at a time, several rows at once.
#pragma once

#include <cstddef>
#include <cstdint>

#include "copy/plan.h"
#include "runtime/cpu.h"

namespace tegula::cpu {

// Asks for runs of memory a cache line at a time, in order. The memory serves that order fastest,
// and a kernel that reads across the runs does not keep to it.
class Prefetcher {
 public:
  Prefetcher() = default;
  Prefetcher(const std::byte* first, int64_t pitch, int64_t runs, int64_t run_bytes)
      : run_(reinterpret_cast<intptr_t>(first)),
        pitch_(pitch),
        runs_(runs),
        run_bytes_(run_bytes) {}

  // Asks for the next line, if there is one.
  void Step() {
    if (runs_ <= 0) return;
    __builtin_prefetch(reinterpret_cast<const void*>(run_ + done_), 0, 2);
    done_ += kCacheLine;
    if (done_ < run_bytes_ + (run_ & (kCacheLine - 1))) return;
    done_ = 0;
    run_ += pitch_;
    --runs_;
  }

  void Finish() {
    while (runs_ > 0) Step();
  }

 private:
  intptr_t run_ = 0;
  int64_t pitch_ = 0;
  int64_t runs_ = 0;
  int64_t run_bytes_ = 0;
  int64_t done_ = 0;
};

// Part of one row-major matrix of bytes.
struct ByteTile {
  std::byte* data;
  int64_t rows;
  int64_t row_bytes;  // Of the whole matrix.
  int64_t begin;      // The tile's columns.
  int64_t end;
};

// Writes a tile from a stage that starts with its first column. Each row's range moves on to the
// next cache line boundary, so that neighbouring tiles meet there and every line is written whole.
// The stage must hold that overhang. Streamed stores are not flushed, and each takes one step of
// `prefetcher`, which keeps reads and writes in flight together.
void WriteTile(const std::byte* stage, int64_t stage_pitch, const ByteTile& tile, Stores stores,
               Prefetcher& prefetcher);

}  // namespace tegula::cpu
