// k = 1 and k = n on rows: one pass for the first least or the last greatest element.
#include "select/cpu/routes.h"

namespace tegula::cpu {
namespace {

int64_t FindExtremeOnThreads(const SelectJob& job, const SliceGroup& group, int64_t slice,
                             bool greatest) {
  int64_t* const winners = job.scratch.winners;
  ParallelFor(job.plan.block_count, job.plan.threads, [&](int64_t block, int worker) {
    const Span span = group.Load(slice, 1, block, worker).first;
    winners[block] = block * job.plan.block_length + FindExtreme(job.keys, span, greatest);
  });
  const auto in_order = [&](int64_t index) {
    return std::pair(job.keys.TiesAt(group.Element(slice, index)).first, index);
  };
  const auto [least, most] =
      std::ranges::minmax(std::span(winners, job.plan.block_count), {}, in_order);
  return greatest ? most : least;
}

}  // namespace

void RunExtremeRoute(const SelectJob& job) {
  const bool greatest = job.problem.rule.rank != 0;
  ForEachTask(job.plan, [&](int64_t first, int64_t end, int) {
    for (int64_t g = first; g < end; ++g) {
      const SliceGroup group(job, g);
      for (int64_t i = 0; i < group.size(); ++i) {
        const Span row{group.Start(i), job.problem.slice_length};
        group.Answer(i, job.plan.split ? FindExtremeOnThreads(job, group, i, greatest)
                                       : FindExtreme(job.keys, row, greatest));
      }
    }
  });
}

}  // namespace tegula::cpu
