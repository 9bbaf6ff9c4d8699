// The command line, parsed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tegula/select.h"

namespace tegula::cli {

struct SelectOptions {
  std::string input;
  std::vector<std::string> tensors;  // Names or patterns. None stands for every tensor.
  std::optional<DType> dtype;
  SelectQuery query;
  bool keepdims = false;
  std::optional<int64_t> threads;

  bool explain = false;
  bool json = false;
  bool all = false;
  std::optional<std::string> output;
  bool force = false;
};

// Returns nothing after printing the help or the version. Throws `InvalidArgument`.
std::optional<SelectOptions> ParseArguments(int argc, const char* const* argv);

}  // namespace tegula::cli
