#include <algorithm>
#include <cstring>

#include "core/keys.h"
#include "select/backends.h"

namespace tegula::cpu {

std::vector<std::string_view> SelectRoutes(const SelectProblem&) { return {"scalar"}; }

SelectPlan DescribeSelect(const SelectProblem& problem, std::string_view) {
  return {"scalar", problem.slice_count, problem.slice_length, problem.slice_count, 1, 1, 0};
}

void RunSelect(const SelectProblem& problem, const Context&) {
  WithWidth(problem.element_size, [&]<class Key>(Key bits) {
    const auto order = KeyOrder<Key>::Of(problem.dtype);
    std::vector<std::pair<Key, int64_t>> keys(problem.slice_length);
    for (int64_t s = 0; s < problem.slice_count; ++s) {
      const Offsets at = problem.batch.At(s);
      int64_t nans = 0;
      for (int64_t i = 0; i < problem.slice_length; ++i) {
        std::memcpy(&bits, problem.input + at.in + problem.slice.At(i).in, sizeof bits);
        keys[i] = {order(bits), i};
        nans += keys[i].first == order.kMax;
      }
      const auto nth = keys.begin() + problem.rule.For(problem.slice_length, nans);
      std::ranges::nth_element(keys, nth);
      problem.indices[at.out] = nth->second;
      std::memcpy(problem.values + at.out * problem.element_size,
                  problem.input + at.in + problem.slice.At(nth->second).in, sizeof bits);
    }
  });
}

}  // namespace tegula::cpu
