// k = 1 and k = n on rows: one pass for the first least or the last greatest element.
#include <span>

#include "select/cpu/routes.h"

namespace tegula::cpu {
namespace {

int64_t FindExtremeOnThreads(const SelectJob& job, const SliceGroup& group, int64_t slice,
                             bool greatest) {
  int64_t* const winners = job.scratch.winners;
  ParallelFor(job.plan.block_count, job.plan.threads, [&](int64_t block, int) {
    // The last block overlaps the one before it, so that it is not too short.
    const int64_t length = job.plan.block_length;
    const int64_t first = std::min(block * length, job.problem.slice_length - length);
    FindExtremes(job.keys, {group.Element(slice, first), length}, 0, 1, greatest, &winners[block]);
    winners[block] += first;
  });
  const auto in_order = [&](int64_t index) {
    return std::pair(job.keys.TiesAt(group.Element(slice, index)).first, index);
  };
  const auto [least, most] =
      std::ranges::minmax(std::span(winners, job.plan.block_count), {}, in_order);
  return greatest ? most : least;
}

void AnswerGroup(const SelectJob& job, const SliceGroup& group, bool greatest) {
  constexpr int64_t kBatch = kMaxVectorBytes;
  const SliceGroup::Block rows{{group.Start(0), job.problem.slice_length},
                               job.problem.batch.inner().in_stride};
  for (int64_t first = 0; first < group.size(); first += kBatch) {
    const int64_t count = std::min(kBatch, group.size() - first);
    int64_t indices[kBatch];
    if (job.plan.split) {
      for (int64_t i = 0; i < count; ++i)
        indices[i] = FindExtremeOnThreads(job, group, first + i, greatest);
    } else {
      FindExtremes(job.keys, rows[first], rows.pitch, count, greatest, indices);
    }
    group.AnswerMany(first, count, indices, 0, nullptr);
  }
}

}  // namespace

void RunExtremeRoute(const SelectJob& job) {
  ForEachTask(job, [&](int64_t first, int64_t end, int) {
    for (int64_t g = first; g < end; ++g)
      AnswerGroup(job, SliceGroup(job, g), job.problem.rule.rank != 0);
  });
}

}  // namespace tegula::cpu
