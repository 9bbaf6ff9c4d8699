#include "hans/layout.h"

#include <algorithm>
#include <cstring>

#include "core/message.h"

namespace tegula::hans {
namespace {

template <class... Parts>
[[noreturn]] void FailDamaged(const Parts&... parts) {
  Fail<CorruptData>(kDecodeCall, parts..., "; the data is damaged, so copy it again");
}

int64_t StreamBytes(const Extent& extent) { return extent.RowBytes() + kTrailerBytes; }

Extent WorstExtent(int64_t groups) {
  const auto whole_tiles = static_cast<int>(groups / kSlots);
  const int64_t longer_slots = groups % kSlots;
  const int64_t data_rows = (kSlots - longer_slots) * FlushesAfterSum(kMaxWidth * whole_tiles) +
                            longer_slots * FlushesAfterSum(kMaxWidth * (whole_tiles + 1));
  return {static_cast<int32_t>(groups), static_cast<int32_t>(data_rows + DivCeil(groups, kSlots))};
}

Extent WorstExtentWithin(int64_t groups, int64_t max_rows) {
  if (WorstExtent(groups).rows <= max_rows) return WorstExtent(groups);
  // The first tiles take fewer rows than the mean, so this guess is a little low.
  int64_t tiles = std::clamp<int64_t>(max_rows / kMaxMeanTileRows, 0, groups / kSlots);
  while (WorstExtent((tiles + 1) * kSlots).rows <= max_rows) ++tiles;
  return WorstExtent(tiles * kSlots);
}

Extent ReadExtent(const Header& header, const Geometry& geometry, int core) {
  const int64_t elements = geometry.Groups(core) * kLanes;
  const int64_t spilled = header.spilled_elements[core];
  const int64_t coded = elements - spilled;
  if (coded < 0 || (spilled != 0 && coded % kTileElements != 0)) {
    FailDamaged("core ", core, " spills ", spilled, " of its ", elements,
                " elements, which leaves no whole number of tiles");
  }
  const int64_t bytes = header.stream_bytes[core];
  if (bytes == 0 && coded == 0) return {};
  if (bytes < kTrailerBytes || bytes % kRowBytes != 0) {
    FailDamaged("stream ", core, " has ", bytes, " bytes, which is not whole rows and a trailer");
  }
  const Extent extent{static_cast<int32_t>(coded / kLanes),
                      static_cast<int32_t>((bytes - kTrailerBytes) / kRowBytes)};
  if (extent.rows < extent.Tiles() || extent.rows > WorstExtent(extent.groups).rows) {
    CheckFault(Fault::kRows, core);
  }
  return extent;
}

// Fills in the offsets, given the extents and the sizes.
void SetOffsets(Layout& layout, int64_t fixed_bytes, bool reshuff) {
  const Budget budget(fixed_bytes, layout.geometry.cores);
  int64_t packed_offset = kHeaderBytes;
  int64_t var_offset = 0;
  for (int core = 0; core < layout.geometry.cores; ++core) {
    Stream& stream = layout.streams[core];
    stream.offset = reshuff ? packed_offset : budget.Offset(core);
    stream.var_offset = static_cast<int32_t>(var_offset);
    packed_offset += stream.bytes;
    var_offset += layout.SpilledGroups(core) * kLanes;
  }
}

void CheckRoom(const Header& header, const Sizes& sizes, bool reshuff) {
  const Sizes used = UsedBy(header);
  if (used.var > sizes.var) {
    Fail<CorruptData>(kDecodeCall, "var has ", sizes.var, " bytes, but ", used.var,
                      " symbols were spilled; pass all of var");
  }
  if (used.fixed > sizes.fixed) {
    Fail<CorruptData>(kDecodeCall, "fixed has ", sizes.fixed,
                      " bytes, but its header and streams take ", used.fixed,
                      "; pass all of fixed");
  }
  if (reshuff) return;
  const Budget budget(sizes.fixed, static_cast<int>(header.cores));
  for (int core = 0; core < static_cast<int>(header.cores); ++core) {
    if (header.stream_bytes[core] <= budget.Capacity(core)) continue;
    Fail<CorruptData>(kDecodeCall, "stream ", core, " has ", header.stream_bytes[core],
                      " bytes, but its share of fixed is ", budget.Capacity(core),
                      "; pass all of fixed, and the reshuff that it was coded with");
  }
}

}  // namespace

Geometry GeometryOf(int64_t count, int64_t max_cores) {
  const int64_t groups = DivCeil(count, kLanes);
  const int64_t cores = std::clamp<int64_t>(groups * kLanes / kMinCoreElements, 1, max_cores);
  return {groups, static_cast<int>(cores)};
}

Extents WorstExtents(const Geometry& geometry, const Budget& budget) {
  Extents extents;
  const int last = geometry.cores - 1;
  std::fill_n(extents.begin(), last, WorstExtentWithin(geometry.Groups(0), budget.MaxRows(0)));
  extents[last] = WorstExtentWithin(geometry.Groups(last), budget.MaxRows(last));
  return extents;
}

int64_t FixedBytesFor(const Geometry& geometry, const Extents& extents, bool reshuff) {
  int64_t total = 0;
  int64_t longest = 0;
  for (int core = 0; core < geometry.cores; ++core) {
    total += StreamBytes(extents[core]);
    longest = std::max(longest, StreamBytes(extents[core]));
  }
  return kHeaderBytes + (reshuff ? total : geometry.cores * (longest + kRowBytes));
}

Layout PlaceStreams(const Geometry& geometry, const Extents& extents, int64_t fixed_bytes,
                    bool reshuff) {
  const Budget budget = reshuff ? Budget() : Budget(fixed_bytes, geometry.cores);
  Layout layout{geometry};
  for (int core = 0; core < geometry.cores; ++core) {
    if (budget.Capacity(core) < kTrailerBytes) continue;
    layout.streams[core] = {extents[core], 0, static_cast<uint32_t>(StreamBytes(extents[core]))};
  }
  SetOffsets(layout, fixed_bytes, reshuff);
  return layout;
}

Header HeaderOf(const Layout& layout) {
  Header header{};
  header.cores = layout.geometry.cores;
  header.magic = Header::kMagicPerCore * header.cores;
  header.groups = layout.geometry.groups;
  for (int core = 0; core < layout.geometry.cores; ++core) {
    header.coded_groups += layout.streams[core].groups;
    header.stream_bytes[core] = layout.streams[core].bytes;
    header.spilled_elements[core] = layout.SpilledGroups(core) * kLanes;
  }
  header.spilled_groups = header.groups - header.coded_groups;
  return header;
}

Sizes UsedBy(const Header& header) {
  Sizes used{.fixed = kHeaderBytes};
  for (const uint32_t bytes : header.stream_bytes) used.fixed += bytes;
  for (const uint32_t elements : header.spilled_elements) used.var += elements;
  return used;
}

void CheckSignature(std::string_view call, const Header& header) {
  if (header.cores < 1 || header.cores > kMaxCores ||
      header.magic != Header::kMagicPerCore * header.cores) {
    Fail<CorruptData>(call, "fixed starts with the words ", header.magic, " and ", header.cores,
                      ", which is no HANS header; pass the fixed buffer of an encoder");
  }
}

Layout ReadLayout(const Header& header, int64_t count, const Sizes& sizes, bool reshuff) {
  CheckSignature(kDecodeCall, header);
  if (header.groups != DivCeil(count, kLanes)) {
    Fail<CorruptData>(kDecodeCall, "the header is for ", int64_t{header.groups} * kLanes,
                      " elements, padding included, but the output has ", count,
                      "; pass the shape that was coded");
  }
  if (header.groups < header.cores) {
    FailDamaged("the header has ", header.cores, " cores for ", header.groups, " groups");
  }
  Layout layout{{header.groups, static_cast<int>(header.cores)}};
  for (int core = 0; core < layout.geometry.cores; ++core) {
    layout.streams[core] = {ReadExtent(header, layout.geometry, core), 0,
                            header.stream_bytes[core]};
  }
  // Every other word follows from those read so far.
  const Header expected = HeaderOf(layout);
  if (std::memcmp(&header, &expected, sizeof(Header)) != 0) {
    FailDamaged("the header has totals that do not add up, or an unused word that is not 0");
  }
  CheckRoom(header, sizes, reshuff);
  SetOffsets(layout, sizes.fixed, reshuff);
  return layout;
}

void CheckFault(Fault fault, int core) {
  if (fault == Fault::kNone) return;
  const char* const what = fault == Fault::kWidth  ? "has a width out of range"
                           : fault == Fault::kRows ? "has rows that its widths do not account for"
                                                   : "has an impossible trailer";
  Fail<CorruptData>(kDecodeCall, "stream ", core, " ", what,
                    "; pass the reshuff and the size of fixed that it was coded with, or copy the "
                    "data again if it is damaged");
}

}  // namespace tegula::hans
