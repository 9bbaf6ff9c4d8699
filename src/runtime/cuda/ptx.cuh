// What plain C++ cannot say. Each function has a portable twin, which the emulated warps run.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace tegula::cuda {

// The block's Grid::shared_bytes, aligned to 16.
template <class T>
__device__ inline T* DynamicShared() {
#ifdef __CUDACC__
  extern __shared__ uint4 dynamic_shared[];
  return reinterpret_cast<T*>(dynamic_shared);
#else
  return static_cast<T*>(emulator::DynamicShared());
#endif
}

// Loads what no thread writes and is read once, so it need not displace anything in L1.
__device__ inline uint4 LoadOnce(const uint4* from) {
#ifdef __CUDA_ARCH__
  uint4 v;
  asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "l"(from));
  return v;
#else
  return *from;
#endif
}

__device__ inline void PrefetchToL2([[maybe_unused]] const void* address) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

// In a kernel launched with Grid::early_start: waits until the one before it is complete.
__device__ inline void AwaitPreviousKernel() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Lets a following kernel with Grid::early_start take free multiprocessors from now on.
__device__ inline void AdmitNextKernel() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace tegula::cuda
