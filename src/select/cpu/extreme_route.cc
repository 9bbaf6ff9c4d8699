// kthvalue with k = 1 or n, and topk with k = 1, on rows: one pass for the least or the greatest.
#include <span>

#include "select/cpu/routes.h"

namespace tegula::cpu {
namespace {

int64_t FindExtremeOnThreads(const SelectJob& job, const SliceGroup& group, int64_t slice,
                             Extreme extreme) {
  int64_t* const winners = job.scratch.winners;
  ParallelFor(job.plan.block_count, job.plan.threads, [&](int64_t block, int) {
    // The last block overlaps the one before it, so that it is not too short.
    const int64_t length = job.plan.block_length;
    const int64_t first = std::min(block * length, job.problem.slice_length - length);
    FindExtremes(job.keys, {group.Element(slice, first), length}, 0, 1, extreme, &winners[block]);
    winners[block] += first;
  });
  const auto in_order = [&](int64_t index) {
    return std::pair(job.keys.TiesAt(group.Element(slice, index)).first,
                     extreme == Extreme::kFirstGreatest ? -index : index);
  };
  const auto [least, most] =
      std::ranges::minmax(std::span(winners, job.plan.block_count), {}, in_order);
  return extreme == Extreme::kFirstLeast ? least : most;
}

void AnswerGroup(const SelectJob& job, const SliceGroup& group, Extreme extreme) {
  constexpr int64_t kBatch = kMaxVectorBytes;
  const SliceGroup::Block rows{{group.Start(0), job.problem.slice_length},
                               job.problem.batch.inner().in_stride};
  for (int64_t first = 0; first < group.size(); first += kBatch) {
    const int64_t count = std::min(kBatch, group.size() - first);
    int64_t indices[kBatch];
    if (job.plan.split) {
      for (int64_t i = 0; i < count; ++i)
        indices[i] = FindExtremeOnThreads(job, group, first + i, extreme);
    } else {
      FindExtremes(job.keys, rows[first], rows.pitch, count, extreme, indices);
    }
    group.AnswerMany(first, count, indices, 0, nullptr);
  }
}

}  // namespace

void RunExtremeRoute(const SelectJob& job) {
  const Extreme extreme = job.problem.descending       ? Extreme::kFirstGreatest
                          : job.problem.rule.rank == 0 ? Extreme::kFirstLeast
                                                       : Extreme::kLastGreatest;
  ForEachTask(job, [&](int64_t first, int64_t end, int) {
    for (int64_t g = first; g < end; ++g) AnswerGroup(job, SliceGroup(job, g), extreme);
  });
}

}  // namespace tegula::cpu
