#include "support/shared_data.h"

#include <fstream>
#include <string>

namespace tegula::testing {

std::filesystem::path SharedPath(std::string_view relative) {
  return std::filesystem::path(TEGULA_SHARED_DIR) / relative;
}

std::vector<nlohmann::json> ReadSharedCases(std::string_view file) {
  std::vector<nlohmann::json> cases;
  std::ifstream lines(SharedPath("cases") / file);
  for (std::string line; std::getline(lines, line);) cases.push_back(nlohmann::json::parse(line));
  return cases;
}

Dims DimsFrom(const nlohmann::json& list) {
  const auto values = list.get<std::vector<int64_t>>();
  return {values.data(), values.size()};
}

}  // namespace tegula::testing
