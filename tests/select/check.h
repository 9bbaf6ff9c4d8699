// Runs a selection on the back end under test, in every way that it can run.
#pragma once

#include "select/reference.h"

namespace tegula::testing {

// Every eligible route, under every variant of the back end, must give `expected`.
void ExpectSelected(const HostTensor& input, const SelectQuery& query, const Selected& expected,
                    bool keepdims = false);

void ExpectSorted(const HostTensor& input, const SortQuery& query, const Selected& expected);
void ExpectQuantiles(const HostTensor& input, const QuantileQuery& query, const Selected& expected,
                     bool keepdims = false);

inline void ExpectReference(const HostTensor& input, const SelectQuery& query,
                            bool keepdims = false) {
  ExpectSelected(input, query, ReferenceSelect(input, query), keepdims);
}

inline void ExpectSorted(const HostTensor& input, const SortQuery& query) {
  ExpectSorted(input, query, ReferenceSelect(input, query));
}

inline void ExpectQuantiles(const HostTensor& input, const QuantileQuery& query) {
  ExpectQuantiles(input, query, ReferenceSelect(input, query));
}

}  // namespace tegula::testing
