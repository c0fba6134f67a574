# Provides isomem::isomem and isomem::static, and the commands as isomem::oshrun and so on.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/isomem-targets.cmake)
