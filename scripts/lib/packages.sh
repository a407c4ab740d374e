# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# shellcheck shell=bash disable=SC2034
# The packages that the scripts need, by purpose. Each has the same name in Debian 12 and 13.

readonly BUILD_PACKAGES=(
  cmake g++ ninja-build pkg-config libibverbs-dev
  libcli11-dev libfmt-dev libmnl-dev libpcap-dev libzydis-dev nlohmann-json3-dev zlib1g-dev
)
readonly TEST_LIBRARY_PACKAGES=(libgtest-dev librdmacm-dev python3-psutil python3-pytest)
readonly DEMO_PACKAGES=(ibverbs-utils iproute2 perftest)
readonly APPLICATION_PACKAGES=(
  "${DEMO_PACKAGES[@]}" mandoc rdmacm-utils fio libfabric-bin libopenmpi-dev qperf gdb tshark
  infiniband-diags libpython3-dev python3 ucx-utils libucx-dev
  netbase # creates /etc/hosts where there is none; libfabric looks up "localhost"
)
# Unpacked rather than installed, since rdma-core would bring udev and start services.
readonly PYVERBS_PACKAGES=(python3-pyverbs rdma-core)
readonly BENCH_PACKAGES=(python3-tabulate valgrind)
readonly CHART_PACKAGES=(python3-matplotlib)
readonly FUZZ_PACKAGES=(clang libclang-rt-dev)
readonly LINT_PACKAGES=(clang-format clang-tidy jq mypy shellcheck)
readonly COVERAGE_PACKAGES=(gcovr)
readonly PACKAGING_PACKAGES=(lintian)
readonly ROOT_PACKAGES=(debian-archive-keyring mmdebstrap)
readonly GUEST_PACKAGES=(debian-archive-keyring python3)
readonly ARM64_PACKAGES=(g++-aarch64-linux-gnu qemu-user)
