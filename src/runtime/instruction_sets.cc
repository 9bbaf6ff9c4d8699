#include <hwy/targets.h>

#include <atomic>

#include "core/message.h"
#include "runtime/cpu.h"
#include "runtime/cuda.h"
#include "tegula/runtime.h"

namespace tegula {
namespace {

// Best first. Asked once, since CPUID takes microseconds in a virtual machine.
const std::vector<int64_t>& Targets() {
  static const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  return targets;
}

std::atomic<size_t> target_in_use = 0;

std::string_view TargetName(int64_t target) {
  return target == HWY_AVX3_DL ? "AVX512" : hwy::TargetName(target);
}

}  // namespace

std::vector<std::string_view> InstructionSets() {
  std::vector<std::string_view> names;
  for (const int64_t target : Targets()) names.push_back(TargetName(target));
  return names;
}

void SetInstructionSet(std::string_view name) {
  for (size_t i = 0; i < Targets().size(); ++i) {
    if (TargetName(Targets()[i]) != name) continue;
    hwy::SetSupportedTargetsForTest(Targets()[i]);
    target_in_use = i;
    return;
  }
  Fail("set_instruction_set", name, " is not available here; use one of ", Join(InstructionSets()));
}

BuildInfo GetBuildInfo() {
  return {TEGULA_VERSION, TargetName(Targets()[target_in_use]), cuda::IsBuilt()};
}

cpu::CpuDescription cpu::DescribeCpu() {
  const int64_t target = Targets()[target_in_use];
  return {GetNumThreads(), target == HWY_AVX3_DL ? 64 : target == HWY_AVX2 ? 32 : 16};
}

}  // namespace tegula
