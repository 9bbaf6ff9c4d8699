#include "emulator/runtime.h"

#include <algorithm>
#include <cstdlib>
#include <map>

namespace {

constexpr int kSharedBytes = 99 << 10;  // The least of any card from sm_80 on.
constexpr int kMultiprocessors = 3;     // Few, so that a resident grid has to loop.
constexpr size_t kAllocationAlignment = 256;

// The start and end of each block of the card's memory.
std::map<const void*, const void*, std::greater<>> allocations;

}  // namespace

const char* cudaGetErrorString(cudaError_t status) {
  if (status == cudaErrorInvalidDevice) return "invalid device ordinal";
  return status == cudaErrorMemoryAllocation ? "out of memory" : "invalid configuration argument";
}

cudaError_t cudaGetLastError() { return cudaSuccess; }

cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) { return device == 0 ? cudaSuccess : cudaErrorInvalidDevice; }

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  if (attribute == cudaDevAttrMaxSharedMemoryPerBlockOptin) *value = kSharedBytes;
  if (attribute == cudaDevAttrMultiProcessorCount) *value = kMultiprocessors;
  return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
  *attributes = {};
  return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void*, cudaFuncAttribute, int) { return cudaSuccess; }

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  const auto found = allocations.lower_bound(address);
  const bool inside = found != allocations.end() && std::less<>()(address, found->second);
  attributes->devicePointer = inside ? address : nullptr;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** address, size_t bytes) {
  if (posix_memalign(address, kAllocationAlignment, bytes) != 0) return cudaErrorMemoryAllocation;
  allocations[*address] = static_cast<char*>(*address) + bytes;
  return cudaSuccess;
}

cudaError_t cudaFree(void* address) {
  allocations.erase(address);
  std::free(address);
  return cudaSuccess;
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind) {
  std::copy_n(static_cast<const char*>(from), bytes, static_cast<char*>(to));
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t) {
  return cudaMemcpy(to, from, bytes, kind);
}

cudaError_t cudaMemsetAsync(void* to, int byte, size_t bytes, cudaStream_t) {
  std::fill_n(static_cast<char*>(to), bytes, static_cast<char>(byte));
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }

cudaError_t tegula::emulator::Launch(const cudaLaunchConfig_t& config,
                                     const std::function<void()>& kernel) {
  if (config.gridDim.x == 0 || config.blockDim.x == 0 || config.blockDim.x > kMaxThreads ||
      config.dynamicSmemBytes > kSharedBytes) {
    return cudaErrorInvalidConfiguration;
  }
  RunGrid(config.gridDim.x, config.blockDim.x, config.dynamicSmemBytes, kernel);
  return cudaSuccess;
}
