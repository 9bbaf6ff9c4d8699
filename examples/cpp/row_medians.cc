// Prints the median of each row of a matrix, and where it is.
#include <tegula/select.h>

#include <cstdint>
#include <iostream>

int main() {
  using tegula::DType;
  const float matrix[2][4] = {{4, 9, 1, 7}, {3, 8, 6, 2}};
  float values[2];
  int64_t indices[2];
  try {
    tegula::Median({matrix, DType::kF32, {2, 4}}, /*axis=*/1, {values, DType::kF32, {2}},
                   {indices, DType::kI64, {2}});
  } catch (const tegula::InvalidArgument& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  for (int row = 0; row < 2; ++row) {
    std::cout << "row " << row << ": " << values[row] << " at index " << indices[row] << '\n';
  }
}
