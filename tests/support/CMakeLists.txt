# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Verbs fixtures for every test folder. They know nothing of the simulator or of GoogleTest.
find_package(fmt REQUIRED)

add_library(test_support STATIC
  buffer.cpp cq.cpp device.cpp handles.cpp print.cpp qp.cpp random.cpp requests.cpp)
target_link_libraries(test_support PUBLIC rdma::ibverbs PRIVATE fmt::fmt)
