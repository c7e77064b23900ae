/* Two calls that Node lacks. Neither has to do with a relay. */
#include <errno.h>
#include <malloc.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "relay.h"

/* By itself glibc gives back only the top of its heap, which one live block can hold down. */
void process_trim(void) {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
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
