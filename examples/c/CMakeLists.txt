cmake_minimum_required(VERSION 3.16)
project(sampan_c_examples LANGUAGES C)

set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
find_package(sampan 0.2 REQUIRED)
find_package(Threads REQUIRED)

foreach(name dense sparse sequence nested tags generate threads hidden_layer classic_files image)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE sampan::sampan)
endforeach()
target_link_libraries(threads PRIVATE Threads::Threads)

add_executable(dense_static dense.c)
target_link_libraries(dense_static PRIVATE sampan::static)
