// The routes, and what they share: finding a group of slices, and writing an answer.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "select/cpu/plan.h"
#include "select/cpu/scratch.h"

namespace tegula::cpu {

struct SelectJob {
  const SelectProblem& problem;
  const CpuSelectPlan& plan;
  const SelectScratch& scratch;
  RotatedKeys keys;
};

void RunExtremeRoute(const SelectJob& job);
void RunLanesRoute(const SelectJob& job);
void RunRowRoute(const SelectJob& job);
void RunFilterRoute(const SelectJob& job);

// Calls run(first, end, worker) for the groups of each task, on the plan's threads.
template <class Run>
void ForEachTask(const CpuSelectPlan& plan, const Run& run) {
  ParallelFor(plan.task_count(), plan.split ? 1 : plan.threads, [&](int64_t task, int worker) {
    const int64_t first = task * plan.groups_per_task;
    run(first, std::min(first + plan.groups_per_task, plan.group_count), worker);
  });
}

// Slices that are neighbours along the innermost axis of the batch.
class SliceGroup {
 public:
  SliceGroup(const SelectJob& job, int64_t group);

  int64_t size() const { return size_; }

  const std::byte* Start(int64_t slice) const { return input_ + slice * inner_.in_stride; }
  int64_t Output(int64_t slice) const { return output_ + slice * inner_.out_stride; }

  const std::byte* Element(int64_t slice, int64_t index) const {
    return Start(slice) + job_.problem.slice.At(index).in;
  }

  void Answer(int64_t slice, int64_t index) const {
    const SelectProblem& problem = job_.problem;
    // A search that reads the input twice finds nothing if another thread has changed it meanwhile.
    index = std::clamp<int64_t>(index, 0, problem.slice_length - 1);
    problem.indices[Output(slice)] = index;
    WithWidth(problem.element_size, [&](auto zero) {
      std::memcpy(problem.values + Output(slice) * sizeof zero, Element(slice, index), sizeof zero);
    });
  }

  // One block of neighbouring slices, each with its elements adjacent.
  struct Block {
    Span first;
    int64_t pitch;
    Span operator[](int64_t i) const { return {first.data + i * pitch, first.count}; }
  };

  // Block `block` of `count` slices from `slice` on: in place if they are rows, and else copied to
  // the stage of `worker`.
  Block Load(int64_t slice, int64_t count, int64_t block, int worker) const;

 private:
  const SelectJob& job_;
  Axis inner_;
  const std::byte* input_;
  int64_t output_;
  int64_t size_;
};

}  // namespace tegula::cpu
