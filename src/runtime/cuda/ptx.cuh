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

// As __ldg, for a signed integer, which it promotes in the load itself.
template <class Int>
__device__ inline auto LoadWide(const Int* from) {
#ifdef __CUDA_ARCH__
  decltype(+*from) value;
  if constexpr (sizeof(Int) == 1) {
    asm volatile("ld.global.nc.s8 %0, [%1];" : "=r"(value) : "l"(from));
  } else if constexpr (sizeof(Int) == 2) {
    asm volatile("ld.global.nc.s16 %0, [%1];" : "=r"(value) : "l"(from));
  } else {
    value = __ldg(from);
  }
  return value;
#else
  return +*from;
#endif
}

__device__ inline void PrefetchToL2([[maybe_unused]] const void* address) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

// An expression of these three is the truth table that Logic takes.
inline constexpr int kLogicA = 0xF0;
inline constexpr int kLogicB = 0xCC;
inline constexpr int kLogicC = 0xAA;

// Any bitwise function of three words, in one instruction. The compiler often makes two of it.
template <int kTable>
__device__ inline uint32_t Logic(uint32_t a, uint32_t b, uint32_t c) {
#ifdef __CUDA_ARCH__
  uint32_t result;
  asm("lop3.b32 %0, %1, %2, %3, %4;" : "=r"(result) : "r"(a), "r"(b), "r"(c), "n"(kTable & 0xFF));
  return result;
#else
  const auto entry = [](int row) { return (kTable >> row & 1) != 0 ? ~0U : 0U; };
  const auto by_c = [&](int row) { return (c & entry(row + 1)) | (~c & entry(row)); };
  return (a & ((b & by_c(6)) | (~b & by_c(4)))) | (~a & ((b & by_c(2)) | (~b & by_c(0))));
#endif
}

// An atomic add to shared memory. Unlike atomicAdd, it is not wrapped in a reduction over the warp.
__device__ inline void AddToShared(unsigned* cell, unsigned value) {
#ifdef __CUDA_ARCH__
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(cell));
  asm volatile("red.shared.add.u32 [%0], %1;" ::"r"(address), "r"(value) : "memory");
#else
  atomicAdd(cell, value);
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
