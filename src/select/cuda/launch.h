// Queues the kernels of each route.
#pragma once

#include "runtime/cuda/stream.h"
#include "select/cuda/plan.h"
#include "select/cuda/scratch.h"
#include "select/cuda/slice.cuh"

namespace tegula::cuda {

void LaunchNetwork(const Stream& stream, const Input& input, const Plan& plan);

// The warp and block routes.
void LaunchResident(const Stream& stream, const Input& input, const Plan& plan);

// The bracket and radix routes are these three in turn.
void LaunchPivots(const Stream& stream, const Input& input, const Plan& plan,
                  const Scratch& scratch);
void LaunchPartition(const Stream& stream, const Input& input, const Plan& plan,
                     const Scratch& scratch);
void LaunchRadix(const Stream& stream, const Input& input, const Plan& plan,
                 const Scratch& scratch);

}  // namespace tegula::cuda
