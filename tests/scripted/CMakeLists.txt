# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
find_package(fmt REQUIRED)

mana_test_program(scripted_test
  SOURCES builder_test.cpp cq_room_test.cpp error_test.cpp failing_calls_test.cpp fmr_test.cpp
          hostile_test.cpp interleaving_test.cpp kernel_examples_test.cpp layout_test.cpp
          legacy_examples_test.cpp literal.cpp mmq_test.cpp no_kernel_test.cpp posting_test.cpp
          progress_test.cpp reset_test.cpp resources.cpp script.cpp unreliable_test.cpp
          wrap_test.cpp ${PROJECT_SOURCE_DIR}/providers/mana/kernel/threads.cpp
  LIBRARIES test_rig mana fmt::fmt)
set_source_files_properties(resources.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)

mana_test(scripted COMMAND scripted_test --gtest_filter=-Long*)
mana_test(scripted.wraps COMMAND scripted_test --gtest_filter=Long* LABELS full)
