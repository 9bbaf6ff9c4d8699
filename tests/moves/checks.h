// Each operator against its plain reference, for the tests that choose the cases.
#pragma once

#include <variant>

#include "moves/harness.h"
#include "tegula/layout.h"
#include "tegula/mask.h"

namespace tegula::testing {

using HostOperand = std::variant<Number, HostTensor>;

void CheckCompare(const HostTensor& input, CompareMode mode, const HostOperand& other,
                  Placement placement = {});

// A scalar must be a value of the dtype.
void CheckWhere(const HostTensor& mask, const HostTensor& if_set, const HostOperand& if_clear,
                Placement placement = {});
void CheckUnpack(const HostTensor& mask, int64_t cols, Placement placement = {});
void CheckCounts(const HostTensor& mask, int64_t cols);

void CheckBroadcastTo(const HostTensor& input, const Dims& shape, Placement placement = {});

// By the formulas that define the layouts.
Dims StorageShape(Layout layout, const Dims& shape, int64_t c0);
void CheckToLayout(Layout layout, const HostTensor& input, int64_t c0, Placement placement = {});
void CheckFromLayout(Layout layout, const HostTensor& blocked, const Dims& shape,
                     Placement placement = {});

// `source` is dense, and `tile.c0` is set.
void CheckTileCopy(TileCopy copy, const HostTensor& source, const Tile& tile,
                   Placement placement = {});

}  // namespace tegula::testing
