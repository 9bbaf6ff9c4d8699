// Stands in for CUDA's header of this name, with the part of it that tegula uses.
#pragma once

#include "emulator/collectives.h"
#include "emulator/intrinsics.h"
#include "emulator/runtime.h"

#define __host__
#define __device__
#define __global__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

// Blocks run one at a time, so one copy serves them all.
#define __shared__ static
