# SPDX-License-Identifier: MIT OR Apache-2.0
cmake_minimum_required(VERSION 3.20)
project(wasmill VERSION 0.1.0 DESCRIPTION "Write wasmill handlers in C" LANGUAGES C)

option(WASMILL_TESTS "Build the SDK's own native tests" OFF)

# An object library, since a linker would leave the exports in an archive: nothing calls them.
add_library(wasmill OBJECT
  src/answer.c src/arena.c src/batch.c src/bytes.c src/call.c src/glue.c
  src/http_error.c src/http_request.c src/http_response.c src/http_wasi.c
  src/json_get.c src/json_parse.c src/json_token.c src/json_view.c src/json_write.c
  src/pack.c src/record.c src/result.c
  src/state.c src/state_glue.c src/state_testing.c src/testing.c)
add_library(wasmill::wasmill ALIAS wasmill)
target_include_directories(wasmill PUBLIC include)
target_compile_features(wasmill PUBLIC c_std_11)
if(CMAKE_SYSTEM_NAME STREQUAL "WASI" OR CMAKE_C_COMPILER_TARGET MATCHES "^wasm32")
  target_compile_options(wasmill PUBLIC -mbulk-memory -msimd128 -ftls-model=local-exec)
  target_link_options(wasmill INTERFACE -mexec-model=reactor -Wl,--stack-first,-z,stack-size=262144)
endif()

if(WASMILL_TESTS)
  enable_testing()
  add_executable(wasmill_tests tests/main.c tests/check.c tests/handler.c tests/http.c tests/json.c tests/view.c)
  # A program has one handler, so each of these is a program of its own.
  add_executable(wasmill_pack_tests tests/pack.c tests/layout.c)
  add_executable(wasmill_batch_tests tests/batch.c tests/check.c tests/layout.c)
  add_executable(wasmill_state_tests tests/state.c tests/check.c tests/layout.c)
  foreach(program wasmill_tests wasmill_pack_tests wasmill_batch_tests wasmill_state_tests)
    target_link_libraries(${program} PRIVATE wasmill::wasmill)
    add_test(NAME ${program} COMMAND ${program})
  endforeach()
endif()
