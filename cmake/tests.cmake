find_package(doctest REQUIRED)
enable_testing()

add_library(sampan_test_main OBJECT tests/cpp/main.cc)
target_link_libraries(sampan_test_main PUBLIC doctest::doctest sampan_options)

# QEMU 7.2 fails an assertion of its own when a child of fork starts a thread.
if(CMAKE_CROSSCOMPILING_EMULATOR)
  set(test_options "--test-case-exclude=a child of fork gets workers of its own")
endif()

# One program for each folder of tests/cpp.
function(sampan_test folder library)
  file(GLOB sources CONFIGURE_DEPENDS tests/cpp/${folder}/*.cc)
  add_executable(test_${folder} ${sources} $<TARGET_OBJECTS:sampan_test_main>)
  target_link_libraries(test_${folder} PRIVATE doctest::doctest ${library})
  sampan_join_sources(test_${folder})
  add_test(NAME ${folder} COMMAND test_${folder} ${test_options})
endfunction()

sampan_test(kernels sampan_kernels)
sampan_test(engine sampan_train)
sampan_test(capi sampan_capi)

# One program holds all fuzz targets.
add_executable(fuzz_loaders tests/fuzz/targets.cc tests/fuzz/mutate.cc)
target_link_libraries(fuzz_loaders PRIVATE sampan_capi)
if(SAMPAN_FUZZ)
  target_compile_options(sampan_runtime PRIVATE -fsanitize=fuzzer-no-link)
  target_compile_options(sampan_capi PRIVATE -fsanitize=fuzzer-no-link)
  target_link_options(fuzz_loaders PRIVATE -fsanitize=fuzzer)
else()
  set_target_properties(fuzz_loaders PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

add_executable(benchmark_kernels EXCLUDE_FROM_ALL benchmarks/kernels.cc)
target_link_libraries(benchmark_kernels PRIVATE sampan_kernels)

# On the host build of the CUDA module, or on the module that SAMPAN_CUDA_MODULE names.
if(TARGET sampan_cuda_host)
  sampan_test(cuda "sampan_kernels;${CMAKE_DL_LIBS}")
  add_dependencies(test_cuda sampan_cuda_host)
  target_compile_definitions(test_cuda PRIVATE SAMPAN_HOST_MODULE="$<TARGET_FILE:sampan_cuda_host>")
  if(SAMPAN_SANITIZE)
    # UBSan compares types by address, and the module has its own copies of them.
    target_compile_options(test_cuda PRIVATE -fno-sanitize=vptr)
  endif()
endif()

# What can be checked of the real module without a GPU.
if(TARGET sampan_cuda)
  file(GLOB base_sources CONFIGURE_DEPENDS src/sampan/base/*.cc)
  add_executable(test_nvidia EXCLUDE_FROM_ALL tests/cpp/nvidia/nvidia_test.cc ${base_sources})
  add_dependencies(test_nvidia sampan_cuda)
  target_include_directories(test_nvidia SYSTEM PRIVATE ${cuda_includes})
  target_link_libraries(test_nvidia PRIVATE sampan_test_main ${SAMPAN_CUDA_cudnn} ${CMAKE_DL_LIBS})
  target_compile_definitions(test_nvidia PRIVATE SAMPAN_MODULE="$<TARGET_FILE:sampan_cuda>")
endif()
