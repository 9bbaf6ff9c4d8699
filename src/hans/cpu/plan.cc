#include "hans/cpu/plan.h"

namespace tegula::hans::cpu {
namespace {

// Waking a thread costs about as much as coding this.
constexpr int64_t kMinBytesPerThread = 512 << 10;

// Outputs of a larger tensor would leave the cache before anyone could read them.
constexpr int64_t kMaxCachedBytes = 12 << 20;

constexpr int kSegmentsPerThread = 2;
constexpr int kForcedSegments = 5;

}  // namespace

Plan MakePlan(const Geometry& geometry, int element_size, std::string_view route) {
  const int64_t bytes = geometry.groups * kLanes * element_size;
  const int64_t worthwhile = route.empty() ? bytes / kMinBytesPerThread : geometry.groups;
  Plan plan{.threads = static_cast<int>(std::clamp<int64_t>(worthwhile, 1, GetNumThreads())),
            .segments_per_core = 1,
            .bypass_cache = bytes > kMaxCachedBytes};
  if (route == kBySegment) {
    plan.segments_per_core = kForcedSegments;
  } else if (route.empty() && plan.threads >= 2 * geometry.cores) {
    // The index costs another pass, which pays only where half of the threads would be idle.
    plan.segments_per_core =
        static_cast<int>(DivCeil(plan.threads * kSegmentsPerThread, geometry.cores));
  }
  return plan;
}

size_t WorkspaceBytes(int64_t groups) {
  Carver carver;
  const Index index(carver, groups);
  return carver.bytes();
}

}  // namespace tegula::hans::cpu
