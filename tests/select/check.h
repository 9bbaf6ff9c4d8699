// Runs a selection on the back end under test, in every way that it can run.
#pragma once

#include "select/reference.h"

namespace tegula::testing {

// Every eligible route, under every variant of the back end, must give `expected`.
void ExpectSelected(const HostTensor& input, const SelectQuery& query, const Selected& expected,
                    bool keepdims = false);

inline void ExpectReference(const HostTensor& input, const SelectQuery& query,
                            bool keepdims = false) {
  ExpectSelected(input, query, ReferenceSelect(input, query), keepdims);
}

}  // namespace tegula::testing
