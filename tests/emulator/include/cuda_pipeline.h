// Stands in for CUDA's header of this name.
#pragma once

#include "emulator/block.h"

inline void __pipeline_memcpy_async(void* to, const void* from, size_t bytes, size_t zeros = 0) {
  tegula::emulator::StartCopy(to, from, bytes, zeros);
}
inline void __pipeline_commit() { tegula::emulator::CommitCopies(); }
inline void __pipeline_wait_prior(size_t batches) { tegula::emulator::AwaitCopies(batches); }
