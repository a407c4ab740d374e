// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A program built with _FORTIFY_SOURCE calls libc by other names, where the compiler cannot prove
// a call safe. Those must reach the device too, and keep their checks.

#include <dlfcn.h>
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <climits>

#include "tests/sim/loopback.h"

namespace mana::test {
namespace {

constexpr char kNode[] = "/dev/infiniband/uverbs0";
constexpr char kLink[] = "/sys/class/infiniband_verbs/uverbs0/device";

// The function that a fortified program is bound to, however this one was built.
template <class Function>
Function* fortified(const char* name) {
  return reinterpret_cast<Function*>(checked(dlsym(RTLD_DEFAULT, name), name));
}

bool is_device(int descriptor) {
  struct stat status {};
  const bool result = fstat(descriptor, &status) == 0 && S_ISCHR(status.st_mode);
  close(descriptor);
  return result;
}

TEST(FortifiedCalls, OpenTheDevice) {
  for (const char* name : {"__open_2", "__open64_2"}) {
    EXPECT_TRUE(is_device(fortified<int(const char*, int)>(name)(kNode, O_RDWR))) << name;
  }
  for (const char* name : {"__openat_2", "__openat64_2"}) {
    EXPECT_TRUE(is_device(fortified<int(int, const char*, int)>(name)(AT_FDCWD, kNode, O_RDWR)))
        << name;
  }
}

TEST(FortifiedCalls, FollowLinksInSys) {
  std::array<char, PATH_MAX> room{};
  const ssize_t length = readlink(kLink, room.data(), room.size());
  ASSERT_GT(length, 0);
  EXPECT_EQ(fortified<ssize_t(const char*, char*, size_t, size_t)>("__readlink_chk")(
                kLink, room.data(), room.size(), room.size()),
            length);
  EXPECT_EQ(fortified<ssize_t(int, const char*, char*, size_t, size_t)>("__readlinkat_chk")(
                AT_FDCWD, kLink, room.data(), room.size(), room.size()),
            length);
  ASSERT_TRUE(fortified<char*(const char*, char*, size_t)>("__realpath_chk")(kLink, room.data(),
                                                                             room.size()));
  EXPECT_TRUE(std::string_view(room.data()).starts_with("/sys/devices/")) << room.data();
}

TEST(FortifiedCalls, ReadAnEventAndStillCatchAnOverflow) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  auto* const read_checked = fortified<ssize_t(int, void*, size_t, size_t)>("__read_chk");
  Loopback loop;
  loop.cq.arm();
  ASSERT_TRUE(loop.write());
  uint64_t cq_handle = 0;
  ASSERT_EQ(read_checked(loop.channel->fd, &cq_handle, sizeof cq_handle, sizeof cq_handle),
            sizeof cq_handle);
  EXPECT_EQ(cq_handle, reinterpret_cast<uintptr_t>(loop.cq.get()));
  ibv_ack_cq_events(loop.cq.get(), 1);
  EXPECT_DEATH(read_checked(loop.channel->fd, &cq_handle, sizeof cq_handle + 1, sizeof cq_handle),
               "buffer overflow");
}

}  // namespace
}  // namespace mana::test
