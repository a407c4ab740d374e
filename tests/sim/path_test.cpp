// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The device's files in /dev and /sys.

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <filesystem>
#include <fstream>

#include "tests/sim/loopback.h"

namespace mana::test {
namespace {

std::string first_line(const std::string& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

std::string folder_of(const Device& device) {
  return device.context()->device->ibdev_path;
}

TEST(Paths, TheNodeIsACharacterDeviceWithTheAnnouncedNumber) {
  const Device device;
  const std::string node = device.context()->device->dev_name;
  struct stat by_path {};
  struct stat by_descriptor {};
  ASSERT_EQ(stat(("/dev//infiniband/" + node).c_str(), &by_path), 0);
  ASSERT_EQ(fstat(device.context()->cmd_fd, &by_descriptor), 0);
  for (const struct stat& status : {by_path, by_descriptor}) {
    EXPECT_TRUE(S_ISCHR(status.st_mode));
    EXPECT_EQ(std::to_string(major(status.st_rdev)) + ':' + std::to_string(minor(status.st_rdev)),
              first_line("/sys/class/infiniband_verbs/" + node + "/dev"));
  }
  EXPECT_EQ(open("/dev/infiniband/uverbs9", O_RDWR), -1);
  EXPECT_EQ(errno, ENOENT);
}

TEST(Paths, OpenHonoursItsFlags) {
  const int plain = open("/dev/infiniband/rdma_cm", O_RDWR);
  const int flagged = open("/dev/infiniband/rdma_cm", O_RDWR | O_CLOEXEC | O_NONBLOCK);
  EXPECT_EQ(fcntl(plain, F_GETFD), 0);
  EXPECT_EQ(fcntl(plain, F_GETFL) & O_NONBLOCK, 0);
  EXPECT_EQ(fcntl(flagged, F_GETFD), FD_CLOEXEC);
  EXPECT_EQ(fcntl(flagged, F_GETFL) & O_NONBLOCK, O_NONBLOCK);
  close(plain);
  close(flagged);
}

TEST(Paths, AResolvedLinkStaysInSys) {
  const std::string parent = std::filesystem::canonical(folder_of(Device()) + "/device");
  EXPECT_TRUE(parent.starts_with("/sys/devices/")) << parent;
  EXPECT_EQ(first_line(parent + "/vendor"), "0x1414");
}

TEST(Paths, TheRestOfSysIsTheHosts) {
  EXPECT_TRUE(std::filesystem::exists("/sys/devices/system/cpu/online"));
  EXPECT_FALSE(std::filesystem::exists("/sys/class/infiniband_not"));
}

TEST(Paths, TheAttributesOfAnEmptyGidExistAndCannotBeRead) {
  for (const char* kind : {"types", "ndevs"}) {
    const std::string path = folder_of(Device()) + "/ports/1/gid_attrs/" + kind + "/15";
    EXPECT_TRUE(std::filesystem::is_regular_file(path));
    FILE* file = fopen(path.c_str(), "r");
    ASSERT_NE(file, nullptr);
    EXPECT_EQ(fgetc(file), EOF);
    EXPECT_EQ(errno, EINVAL);
    fclose(file);
  }
}

TEST(Paths, CountersAreCurrentAtEachOpen) {
  Loopback loop;
  const std::string counter = folder_of(loop.device) + "/ports/1/hw_counters/rx_bytes";
  const uint64_t before = std::stoull(first_line(counter));
  ASSERT_TRUE(loop.write());
  EXPECT_GE(std::stoull(first_line(counter)), before + Loopback::kMessageBytes);
}

}  // namespace
}  // namespace mana::test
