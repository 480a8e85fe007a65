// Preloaded into a program, it makes each pread wait for SLOW_DISK_US, as on a network disk.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

atomic_int slow_disk_us, slow_disk_reads, slow_disk_most_at_once;
static atomic_int at_once;

__attribute__((constructor)) static void start(void) {
  const char* given = getenv("SLOW_DISK_US");
  slow_disk_us = given ? atoi(given) : 0;
}

ssize_t pread64(int descriptor, void* out, size_t count, off64_t offset) {
  static ssize_t (*_Atomic real)(int, void*, size_t, off64_t);
  if (!real) real = dlsym(RTLD_NEXT, "pread64");
  slow_disk_reads++;
  const int now = ++at_once;
  if (now > slow_disk_most_at_once) slow_disk_most_at_once = now;
  if (slow_disk_us) usleep(slow_disk_us);
  at_once--;
  return real(descriptor, out, count, offset);
}

ssize_t pread(int descriptor, void* out, size_t count, off_t offset) {
  return pread64(descriptor, out, count, offset);
}
