/* Calls that Node lacks. None has to do with a relay. */
#include <errno.h>
#include <malloc.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "relay.h"

/* By itself glibc gives back only the top of its heap, which one live block can hold down. */
void process_trim(void) {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

/* Only read-only files are locked: V8 discards pages of its heap, which a lock would refuse. */
int process_lock_program(void) {
  FILE *maps = fopen("/proc/self/maps", "re");
  if (!maps) return -errno;
  int result = 0;
  unsigned long start, end, inode;
  char rights[5];
  while (fscanf(maps, "%lx-%lx %4s %*s %*s %lu%*[^\n]", &start, &end, rights, &inode) == 4) {
    if (inode == 0 || strncmp(rights, "r-", 2) != 0) continue;
    if (mlock2((void *)start, end - start, MLOCK_ONFAULT) < 0) result = -errno;
  }
  fclose(maps);
  return result;
}

int process_send_datagram(const char *name, size_t name_length, const char *bytes, size_t length) {
  static int fd = -1; /* kept, so that a shortage of descriptors cannot starve the watchdog */
  struct sockaddr_un to = {.sun_family = AF_UNIX};
  if (name_length > sizeof to.sun_path) return -ENAMETOOLONG;
  memcpy(to.sun_path, name, name_length);
  if (fd < 0) fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (fd < 0) return -errno;
  socklen_t size = offsetof(struct sockaddr_un, sun_path) + name_length;
  return sendto(fd, bytes, length, MSG_NOSIGNAL, (struct sockaddr *)&to, size) < 0 ? -errno : 0;
}
