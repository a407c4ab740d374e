# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
find_package(fmt REQUIRED)

# Verbs fixtures for every test folder. They know nothing of the simulator or of GoogleTest.
add_library(test_support STATIC
  buffer.cpp cq.cpp device.cpp extended.cpp handles.cpp print.cpp qp.cpp random.cpp requests.cpp
  settings.cpp srq.cpp)
target_link_libraries(test_support PUBLIC rdma::ibverbs PRIVATE fmt::fmt)

# The GoogleTest fixture of the contract and stress suites.
add_library(test_fixture STATIC
  fixture/child.cpp fixture/endpoint.cpp fixture/outcomes.cpp fixture/pair.cpp fixture/profile.cpp
  fixture/shared.cpp)
target_link_libraries(test_fixture PUBLIC test_support GTest::gtest fmt::fmt)
