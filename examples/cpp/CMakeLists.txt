cmake_minimum_required(VERSION 3.16)
project(sampan_cpp_examples LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
find_package(sampan 0.2 REQUIRED)

add_executable(generate generate.cc)
target_link_libraries(generate PRIVATE sampan::sampan)

add_executable(fine_tune fine_tune.cc)
target_link_libraries(fine_tune PRIVATE sampan::static)
