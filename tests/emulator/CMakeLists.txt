# The kernels' own source, compiled as C++ against stand-ins for CUDA's headers. Never installed.
tegula_require(boost_context "apt install libboost-context-dev" CONFIG)

add_library(emulator STATIC block.cc runtime.cc)
target_include_directories(emulator PUBLIC
  include ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_options(emulator PUBLIC -fno-strict-aliasing -Wno-unknown-pragmas)
target_compile_options(emulator PRIVATE -O2)
target_link_libraries(emulator PRIVATE Boost::context)

get_property(kernels GLOBAL PROPERTY TEGULA_KERNELS)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
add_library(emulated_kernels OBJECT ${kernels})
target_link_libraries(emulated_kernels PUBLIC emulator)

add_executable(emulator_tests emulator_test.cc)
target_link_libraries(emulator_tests PRIVATE emulator GTest::gmock_main)
add_test(NAME emulator_tests COMMAND emulator_tests)
