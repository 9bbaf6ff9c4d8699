// CUDA's barriers, warp collectives and atomics, on the emulated block.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "emulator/block.h"

namespace tegula::emulator {

// The line of the call that takes this as a default argument.
struct Site {
  Site(int line = __builtin_LINE()) : line(line) {}
  int line;
};

inline int OwnLane() { return static_cast<int>(threadIdx.x % kLanes); }

template <class T>
T Shuffle(unsigned mask, T value, int source, Site site) {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= sizeof(int64_t));
  int64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = WarpCollective(WarpOp::kShuffle, mask, bits, source, site.line);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

template <WarpOp kOp>
struct Reduce {
  template <class Int>
  auto operator()(unsigned mask, Int value, Site site = {}) const {
    static_assert(sizeof(Int) <= sizeof(int));
    return static_cast<decltype(+value)>(WarpCollective(kOp, mask, value, 0, site.line));
  }
};

// The types that CUDA has atomics for: uint64_t is not among them where it is unsigned long.
template <class T>
concept Atomic =
    std::is_same_v<T, int> || std::is_same_v<T, unsigned> || std::is_same_v<T, unsigned long long>;

}  // namespace tegula::emulator

// NOLINTBEGIN: these names are CUDA's.
inline void __syncthreads(tegula::emulator::Site site = {}) {
  tegula::emulator::BlockBarrier(false, site.line);
}
inline int __syncthreads_count(int vote, tegula::emulator::Site site = {}) {
  return tegula::emulator::BlockBarrier(vote != 0, site.line).yes;
}
inline int __syncthreads_or(int vote, tegula::emulator::Site site = {}) {
  return __syncthreads_count(vote, site) != 0;
}
inline int __syncthreads_and(int vote, tegula::emulator::Site site = {}) {
  return __syncthreads_count(vote == 0, site) == 0;
}
inline void __syncwarp(unsigned mask = ~0U, tegula::emulator::Site site = {}) {
  WarpCollective(tegula::emulator::WarpOp::kSync, mask, 0, 0, site.line);
}
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __threadfence_system() {}
inline void __nanosleep(unsigned) { tegula::emulator::Yield(); }

template <class T>
T __shfl_sync(unsigned mask, T value, int lane, int width = 32, tegula::emulator::Site site = {}) {
  return Shuffle(mask, value, (tegula::emulator::OwnLane() & -width) | (lane & (width - 1)), site);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, int step, int width = 32,
                 tegula::emulator::Site site = {}) {
  const int lane = tegula::emulator::OwnLane();
  return Shuffle(mask, value, lane % width >= step ? lane - step : lane, site);
}
template <class T>
T __shfl_down_sync(unsigned mask, T value, int step, int width = 32,
                   tegula::emulator::Site site = {}) {
  const int lane = tegula::emulator::OwnLane();
  return Shuffle(mask, value, lane % width + step < width ? lane + step : lane, site);
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32,
                  tegula::emulator::Site site = {}) {
  const int lane = tegula::emulator::OwnLane();
  return Shuffle(mask, value, (lane ^ flip) / width <= lane / width ? lane ^ flip : lane, site);
}

inline unsigned __ballot_sync(unsigned mask, int vote, tegula::emulator::Site site = {}) {
  const int64_t bit = int64_t{vote != 0} << tegula::emulator::OwnLane();
  return WarpCollective(tegula::emulator::WarpOp::kBallot, mask, bit, 0, site.line);
}
inline int __any_sync(unsigned mask, int vote, tegula::emulator::Site site = {}) {
  return __ballot_sync(mask, vote, site) != 0;
}
inline int __all_sync(unsigned mask, int vote, tegula::emulator::Site site = {}) {
  return __ballot_sync(mask, vote, site) == mask;
}
inline unsigned __match_any_sync(unsigned mask, int64_t value, tegula::emulator::Site site = {}) {
  return WarpCollective(tegula::emulator::WarpOp::kMatch, mask, value, 0, site.line);
}
inline constexpr tegula::emulator::Reduce<tegula::emulator::WarpOp::kAdd> __reduce_add_sync;
inline constexpr tegula::emulator::Reduce<tegula::emulator::WarpOp::kMin> __reduce_min_sync;
inline constexpr tegula::emulator::Reduce<tegula::emulator::WarpOp::kMax> __reduce_max_sync;
inline constexpr tegula::emulator::Reduce<tegula::emulator::WarpOp::kAnd> __reduce_and_sync;
inline constexpr tegula::emulator::Reduce<tegula::emulator::WarpOp::kOr> __reduce_or_sync;

template <tegula::emulator::Atomic T>
T atomicExch(T* at, std::type_identity_t<T> value) {
  return std::exchange(*at, value);
}
template <tegula::emulator::Atomic T>
T atomicAdd(T* at, std::type_identity_t<T> value) {
  return std::exchange(*at, *at + value);
}
template <tegula::emulator::Atomic T>
T atomicSub(T* at, std::type_identity_t<T> value) {
  return std::exchange(*at, *at - value);
}
template <tegula::emulator::Atomic T>
T atomicAnd(T* at, std::type_identity_t<T> value) {
  return std::exchange(*at, *at & value);
}
template <tegula::emulator::Atomic T>
T atomicOr(T* at, std::type_identity_t<T> value) {
  return std::exchange(*at, *at | value);
}
template <tegula::emulator::Atomic T>
T atomicXor(T* at, std::type_identity_t<T> value) {
  return std::exchange(*at, *at ^ value);
}
template <tegula::emulator::Atomic T>
T atomicMin(T* at, std::type_identity_t<T> value) {
  return std::exchange(*at, T{std::min(*at, value)});
}
template <tegula::emulator::Atomic T>
T atomicMax(T* at, std::type_identity_t<T> value) {
  return std::exchange(*at, T{std::max(*at, value)});
}
template <tegula::emulator::Atomic T>
T atomicCAS(T* at, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return std::exchange(*at, T{*at == expected ? value : *at});
}
// NOLINTEND
