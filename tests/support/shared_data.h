// Outside test data, which lives in ../shared beside the checkout and may be absent.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string_view>
#include <vector>

#include "tegula/tensor.h"

namespace tegula::testing {

std::filesystem::path SharedPath(std::string_view relative);

// The lines of ../shared/cases/`file`, or none if it is absent.
std::vector<nlohmann::json> ReadSharedCases(std::string_view file);

Dims DimsFrom(const nlohmann::json& list);

}  // namespace tegula::testing
