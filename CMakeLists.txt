cmake_minimum_required(VERSION 3.18)
project(recfeed LANGUAGES CXX)

option(RECFEED_WERROR "Treat compiler warnings as errors" OFF)
option(RECFEED_FUZZ "Build the fuzzers under ASan and UBSan instead of the module; needs clang" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# Fusing a multiply and an add would make the bytes depend on the processor.
set(unfused -ffp-contract=off)
set(untrapped -fno-trapping-math)
set(avx2_flags -mavx2 -mbmi -mbmi2 -mf16c -mpclmul)
set(avx512_flags -mbmi -mbmi2 -mavx512bw -mavx512vl -mavx512vbmi -mavx512vbmi2 -mavx512vnni)
set(warnings -Wall -Wextra -Wshadow $<$<BOOL:${RECFEED_WERROR}>:-Werror>)
if(MSVC)
  add_compile_options(/utf-8)
  add_compile_definitions(_CRT_SECURE_NO_WARNINGS)
  set(warnings /W3)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    list(TRANSFORM unfused PREPEND /clang:)
    list(TRANSFORM untrapped PREPEND /clang:)
  else()
    set(unfused /fp:precise)  # which fuses nothing, from Visual Studio 2022 on
    set(untrapped /fp:except-)
    set(avx2_flags /arch:AVX2)
    set(avx512_flags /arch:AVX512)
  endif()
elseif(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # On Windows GCC does not align the stack for the vectors that it keeps there.
  list(APPEND avx2_flags -Wa,-muse-unaligned-vector-move)
  list(APPEND avx512_flags -Wa,-muse-unaligned-vector-move)
endif()

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS native/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "/native/(fuzz|python)/[^/]*$")
file(GLOB avx2_sources CONFIGURE_DEPENDS native/*/*/avx2.cpp native/io/avx2.cpp)
file(GLOB avx512_sources CONFIGURE_DEPENDS native/*/*/avx512.cpp)
file(GLOB neon_sources CONFIGURE_DEPENDS native/*/*/neon.cpp)
list(REMOVE_ITEM core_sources ${avx2_sources} ${avx512_sources} ${neon_sources})
if(NOT RECFEED_FUZZ)
  list(FILTER core_sources EXCLUDE REGEX "/native/cuda/emulator.cpp$")
endif()

add_library(core STATIC ${core_sources})
target_include_directories(core PUBLIC native)
target_compile_options(core PRIVATE ${warnings} ${unfused})
find_package(Threads REQUIRED)
target_link_libraries(core PUBLIC Threads::Threads)

# Only these files may use vector instructions, and the core calls them only where the processor can.
include(CheckCXXSourceCompiles)
check_cxx_source_compiles("
  #if !defined(__x86_64__) && !defined(_M_X64)
  #error
  #endif
  int main() {}" RECFEED_X86_64)
if(RECFEED_X86_64)
  target_sources(core PRIVATE ${avx2_sources} ${avx512_sources})
  target_compile_definitions(core PUBLIC RF_AVX2)
  set_source_files_properties(${avx2_sources} PROPERTIES COMPILE_OPTIONS "${avx2_flags}")
  set_source_files_properties(${avx512_sources} PROPERTIES COMPILE_OPTIONS "${avx512_flags}")
endif()
check_cxx_source_compiles("
  #ifndef __aarch64__
  #error
  #endif
  int main() {}" RECFEED_ARM64)
if(RECFEED_ARM64)
  target_sources(core PRIVATE ${neon_sources})
  target_compile_definitions(core PUBLIC RF_NEON)
endif()

# Lets the compiler vectorise the choices in MXNet's hue arithmetic. No result changes.
set_property(SOURCE native/kernels/mxnet/portable.cpp native/kernels/mxnet/avx2.cpp APPEND PROPERTY COMPILE_OPTIONS ${untrapped})

if(RECFEED_FUZZ)
  target_compile_options(core PUBLIC -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
  target_compile_definitions(core PUBLIC RF_FUZZ)
  # Tracing every comparison in the pixel loops would cost most of the time and guide nothing.
  file(GLOB kernels native/*/*/portable.cpp native/*/*/avx*.cpp native/io/avx2.cpp
       native/codecs/jpeg/huffman.cpp native/codecs/jpeg/speculative_scanner.cpp
       native/codecs/jpeg/vector_survey.cpp)
  list(APPEND kernels native/cuda/emulator.cpp)
  set_property(SOURCE ${kernels} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize-coverage=trace-cmp)
  file(GLOB fuzzers CONFIGURE_DEPENDS native/fuzz/*.cpp)
  foreach(source ${fuzzers})
    get_filename_component(name ${source} NAME_WE)
    add_executable(fuzz_${name} ${source})
    target_compile_options(fuzz_${name} PRIVATE ${warnings})
    target_link_libraries(fuzz_${name} PRIVATE core -fsanitize=fuzzer,address,undefined)
  endforeach()
  return()
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)
file(GLOB bindings CONFIGURE_DEPENDS native/python/*.cpp)
# The stable ABI takes effect only in a wheel for Python 3.12 or later, which pyproject.toml asks for.
nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS NOMINSIZE ${bindings})
target_compile_options(_native PRIVATE ${warnings})
target_link_libraries(_native PRIVATE core)

# The module holds the text that NVRTC compiles, so the kernels always match the code that packs
# their work, and no CUDA is needed to build.
file(GLOB kernel_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/native native/cuda/device/*.h)
list(APPEND kernel_files codecs/jpeg/arithmetic.h)
foreach(part colour filter mix output resample warp)
  list(APPEND kernel_files kernels/${part}/arithmetic.h)
endforeach()
foreach(name ${kernel_files})
  file(READ native/${name} text)
  string(APPEND kernel_sources "{\"${name}\", R\"kernel(${text})kernel\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS native/${name})
endforeach()
file(CONFIGURE OUTPUT generated/kernel_sources.h @ONLY
     CONTENT "constexpr const char* kKernelSources[][2] = {\n@kernel_sources@};\n")
target_include_directories(_native PRIVATE ${PROJECT_BINARY_DIR}/generated)

install(TARGETS _native LIBRARY DESTINATION recfeed/_core)
