// The entries of the HANS codec: they validate a call and pick the back end.
#include "tegula/hans.h"

#include <algorithm>
#include <cstring>

#include "copy/cpu/copy.h"
#include "core/checks.h"
#include "core/message.h"
#include "core/workspace.h"
#include "hans/backends.h"

namespace tegula::hans {
namespace {

constexpr std::string_view kRoutes[] = {kBySegment, kByCore};

void CheckCount(std::string_view call, int64_t count) {
  if (count < 0 || count > kMaxElements) {
    Fail(call, "the tensor has ", count, " elements; the format holds up to ", kMaxElements,
         ", so code it in parts");
  }
}

void CheckTensor(std::string_view call, int64_t count, DType dtype) {
  if (dtype != DType::kBF16 && dtype != DType::kF16 && dtype != DType::kF32) {
    Fail<InvalidType>(call, "the dtype is ", NameOf(dtype), "; pass bfloat16, float16 or float32");
  }
  CheckCount(call, count);
}

void CheckOptions(const Options& options) {
  if (options.max_cores < 1 || options.max_cores > kMaxCores) {
    Fail(kEncodeCall, "max_cores is ", options.max_cores, "; pass from 1 to ", kMaxCores);
  }
}

void CheckFixedBytes(int64_t bytes) {
  if (bytes < kHeaderBytes) {
    Fail(kEncodeCall, "fixed has ", bytes, " bytes, too few for its header; pass ", kHeaderBytes,
         " or more");
  }
}

void CheckContext(std::string_view call, const Context& context, size_t workspace_bytes) {
  const std::span<const std::string_view> routes = Routes(context.device);
  if (!context.route.empty() && std::ranges::find(routes, context.route) == routes.end()) {
    Fail(call, "route ", context.route, " cannot serve this call; use one of ", Join(routes));
  }
  if (context.device == Device::kCuda || !context.workspace.empty()) {
    CheckWorkspace(call, context.workspace, workspace_bytes);
  }
}

struct NamedView {
  std::string_view name;
  ConstTensorView view;
};

std::array<NamedView, 4> ViewsOf(const ConstBuffers& buffers) {
  const auto view = [](std::span<const std::byte> bytes) {
    return ConstTensorView(bytes.data(), DType::kU8, {std::ssize(bytes)}, {1});
  };
  return {{{"pdf", view(std::as_bytes(buffers.pdf))},
           {"mantissa", view(buffers.mantissa)},
           {"fixed", view(buffers.fixed)},
           {"var", view(buffers.var)}}};
}

void CheckAllApart(const ConstTensorView& input, const ConstBuffers& buffers) {
  const std::array<NamedView, 4> views = ViewsOf(buffers);
  for (auto a = views.begin(); a != views.end(); ++a) {
    CheckApart(kEncodeCall, a->name, a->view, "the input", input);
    for (auto b = views.begin(); b != a; ++b) {
      CheckApart(kEncodeCall, a->name, a->view, b->name, b->view);
    }
  }
}

int64_t MantissaBytes(int64_t count, DType dtype) {
  return RoundUp(count, kLanes) * (SizeOf(dtype) - 1);
}

template <class Error>
void CheckExactSizes(std::string_view call, const ConstBuffers& buffers, int64_t count,
                     DType dtype) {
  if (buffers.pdf.size() != kSymbols) {
    Fail<Error>(call, "pdf has ", buffers.pdf.size(), " counts; pass ", kSymbols);
  }
  if (std::ssize(buffers.mantissa) != MantissaBytes(count, dtype)) {
    Fail<Error>(call, "mantissa has ", buffers.mantissa.size(), " bytes, but ", count,
                " elements of ", NameOf(dtype), " take ", MantissaBytes(count, dtype),
                "; pass a buffer, dtype and shape that agree");
  }
}

// The sizes that `fixed` and `var` need for streams of these extents.
Sizes SizesFor(const Geometry& geometry, const Extents& extents, bool reshuff) {
  int64_t spilled = geometry.groups;
  for (int core = 0; core < geometry.cores; ++core) spilled -= extents[core].groups;
  return {.fixed = FixedBytesFor(geometry, extents, reshuff), .var = spilled * kLanes};
}

size_t BackEndWorkspaceBytes(int64_t count, Device device) {
  if (count == 0) return 0;
  const int64_t groups = DivCeil(count, kLanes);
  return device == Device::kCuda ? cuda::WorkspaceBytes(groups) : cpu::WorkspaceBytes(groups);
}

size_t DenseCopyBytes(const ConstTensorView& input) {
  if (IsDense(input)) return 0;
  Carver carver;
  carver.Take<std::byte>(ElementCount(input.shape) * SizeOf(input.dtype));
  return carver.bytes();
}

// Copies a strided input to `scratch`, which has `DenseCopyBytes`.
const std::byte* CopyDense(const ConstTensorView& input, std::byte* scratch,
                           const Context& context) {
  auto* const copy = Carver(scratch).Take<std::byte>(0);
  Axes axes;
  for (int i = 0; i < input.shape.size(); ++i) axes.Append({input.shape[i], input.strides[i], 0});
  if (context.device == Device::kCuda) {
    cuda::Gather({static_cast<const std::byte*>(input.data), ElementCount(input.shape),
                  static_cast<int>(SizeOf(input.dtype))},
                 axes, copy, context);
    return copy;
  }
  tegula::cpu::GatherRange(SizeOf(input.dtype), static_cast<const std::byte*>(input.data), axes, 0,
                           ElementCount(input.shape), copy);
  return copy;
}

std::span<std::byte> Obtain(std::string_view name, const Allocate& allocate,
                            std::span<std::byte> given, int64_t needed, std::string_view advice) {
  const std::span<std::byte> buffer = allocate ? allocate(needed) : given;
  if (std::ssize(buffer) < needed) {
    Fail(kEncodeCall, name, " has ", buffer.size(), " bytes, but this data needs ", needed,
         "; pass that many", advice);
  }
  return buffer;
}

Destination Obtain(const EncodeProblem& problem, const Allocators& allocators,
                   const Extents& extents) {
  const bool reshuff = problem.options.reshuff;
  const Sizes needed = SizesFor(problem.geometry, extents, reshuff);
  std::span<std::byte> fixed = problem.buffers.fixed;
  if (reshuff || allocators.fixed) {
    fixed = Obtain("fixed", allocators.fixed, fixed, needed.fixed, ", as nothing may spill");
  }
  const std::span<std::byte> var =
      Obtain("var", allocators.var, problem.buffers.var, needed.var, ", or a larger fixed");
  return {PlaceStreams(problem.geometry, extents, std::ssize(fixed), reshuff), fixed.data(),
          var.data()};
}

EncodeProblem ProblemOf(const ConstTensorView& input, const Buffers& buffers,
                        const Allocators& allocators, const Options& options) {
  const int64_t count = ElementCount(input.shape);
  EncodeProblem problem{.input = {static_cast<const std::byte*>(input.data), count,
                                  static_cast<int>(SizeOf(input.dtype))},
                        .geometry = GeometryOf(count, options.max_cores),
                        .options = options,
                        .buffers = buffers,
                        .surely_fits = false};
  const int64_t fixed_bytes = std::ssize(buffers.fixed);
  if (allocators.fixed) return problem;
  if (!options.reshuff) {
    CheckFixedBytes(fixed_bytes);
    problem.budget = Budget(fixed_bytes, problem.geometry.cores);
  }
  const Sizes safe = SafeSizes(count, input.dtype, options, fixed_bytes);
  problem.surely_fits =
      !allocators.var && safe.fixed <= fixed_bytes && safe.var <= std::ssize(buffers.var);
  return problem;
}

void EncodeNothing(const Buffers& buffers, const Allocators& allocators, const Options& options,
                   const Context& context) {
  if (allocators.fixed) allocators.fixed(0);
  if (allocators.var) allocators.var(0);
  if (!options.count_pdf) return;
  if (context.device == Device::kCuda) return cuda::ClearPdf(buffers.pdf, context);
  std::ranges::fill(buffers.pdf, 0);
}

}  // namespace

Sizes SafeSizes(int64_t count, DType dtype, const Options& options,
                std::optional<int64_t> fixed_bytes) {
  CheckTensor(kEncodeCall, count, dtype);
  CheckOptions(options);
  if (options.reshuff) fixed_bytes.reset();
  if (count == 0) return {.fixed = fixed_bytes.value_or(0)};
  if (fixed_bytes) CheckFixedBytes(*fixed_bytes);
  const Geometry geometry = GeometryOf(count, options.max_cores);
  const Budget budget = fixed_bytes ? Budget(*fixed_bytes, geometry.cores) : Budget();
  const Sizes worst = SizesFor(geometry, WorstExtents(geometry, budget), options.reshuff);
  return {MantissaBytes(count, dtype), fixed_bytes.value_or(worst.fixed), worst.var};
}

Sizes Encode(const ConstTensorView& input, const Buffers& buffers, const Options& options,
             const Context& context) {
  return EncodeToFit(input, buffers, {}, options, context);
}

Sizes EncodeToFit(const ConstTensorView& input, const Buffers& buffers,
                  const Allocators& allocators, const Options& options, const Context& context) {
  CheckInput(kEncodeCall, "the input", input);
  CheckOptions(options);
  const int64_t count = ElementCount(input.shape);
  CheckTensor(kEncodeCall, count, input.dtype);
  CheckExactSizes<InvalidArgument>(kEncodeCall, buffers, count, input.dtype);
  CheckAllApart(input, buffers);
  CheckContext(kEncodeCall, context, EncodeWorkspaceBytes(input, context.device));
  if (count == 0) {
    EncodeNothing(buffers, allocators, options, context);
    return {};
  }

  EncodeProblem problem = ProblemOf(input, buffers, allocators, options);
  const size_t copy_bytes = DenseCopyBytes(input);
  const HostWorkspace scratch(kEncodeCall, context.workspace, copy_bytes);
  Context rest = context;
  if (copy_bytes != 0) {
    problem.input.data = CopyDense(input, scratch.data(), context);
    if (!rest.workspace.empty()) rest.workspace = rest.workspace.subspan(copy_bytes);
  }

  Sizes used;
  const auto place = [&](const Extents& extents) {
    Destination destination = Obtain(problem, allocators, extents);
    used = UsedBy(HeaderOf(destination.layout));
    return destination;
  };
  (context.device == Device::kCuda ? cuda::Encode : cpu::Encode)(problem, std::cref(place), rest);
  used.mantissa = std::ssize(buffers.mantissa);
  return used;
}

void Decode(const ConstBuffers& buffers, const TensorView& output, bool reshuff,
            const Context& context) {
  const int64_t count = ElementCount(output.shape);
  CheckTensor(kDecodeCall, count, output.dtype);
  CheckOutput(kDecodeCall, "the output", output, output.dtype);
  for (const auto& [name, view] : ViewsOf(buffers)) {
    CheckApart(kDecodeCall, "the output", output, name, view);
  }
  CheckContext(kDecodeCall, context, DecodeWorkspaceBytes(count, context.device));
  CheckExactSizes<CorruptData>(kDecodeCall, buffers, count, output.dtype);
  if (count == 0) return;
  if (buffers.fixed.size() < kHeaderBytes) {
    Fail<CorruptData>(kDecodeCall, "fixed has ", buffers.fixed.size(),
                      " bytes, but its header alone takes ", kHeaderBytes, "; pass all of fixed");
  }
  const Output elements{static_cast<std::byte*>(output.data), count,
                        static_cast<int>(SizeOf(output.dtype))};
  (context.device == Device::kCuda ? cuda::Decode : cpu::Decode)({buffers, elements, reshuff},
                                                                 context);
}

Sizes UsedBytes(std::span<const std::byte> header) {
  if (header.empty()) return {};  // Of an empty tensor.
  Header words{};
  if (header.size() >= sizeof words) std::memcpy(&words, header.data(), sizeof words);
  CheckSignature("hans.used_bytes", words);
  return UsedBy(words);
}

size_t EncodeWorkspaceBytes(const ConstTensorView& input, Device device) {
  CheckStrides(kEncodeCall, "the input", input);
  const int64_t count = ElementCount(input.shape);
  CheckTensor(kEncodeCall, count, input.dtype);
  return DenseCopyBytes(input) + BackEndWorkspaceBytes(count, device);
}

size_t DecodeWorkspaceBytes(int64_t count, Device device) {
  CheckCount(kDecodeCall, count);
  return BackEndWorkspaceBytes(count, device);
}

std::span<const std::string_view> Routes(Device device) {
  return std::span(kRoutes).first(device == Device::kCuda ? 1 : 2);
}

}  // namespace tegula::hans
