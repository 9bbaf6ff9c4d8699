cmake_minimum_required(VERSION 3.25)
project(row_medians LANGUAGES CXX)

if(NOT TARGET tegula::tegula)
  find_package(tegula REQUIRED)
endif()

add_executable(row_medians row_medians.cc)
target_link_libraries(row_medians PRIVATE tegula::tegula)
