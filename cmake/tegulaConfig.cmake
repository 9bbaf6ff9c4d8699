include(CMakeFindDependencyMacro)
find_dependency(hwy CONFIG)
find_dependency(TBB CONFIG)
include("${CMAKE_CURRENT_LIST_DIR}/tegulaTargets.cmake")
