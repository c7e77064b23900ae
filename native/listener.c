/* Making sockets, binding and accepting. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "relay.h"

enum {
  KEEPALIVE_GAP_S = 1, /* these two are what Node sets for the net relay */
  KEEPALIVE_TRIES = 10,
  REST_MS = 100, /* without a descriptor to accept into, clients wait in the backlog */
};

static void set_option(int fd, int level, int name, int value) {
  setsockopt(fd, level, name, &value, sizeof value);
}

static void tune(const Relay *relay, int fd) {
  set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, (int)(relay->keepalive_ms / 1000));
  set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_GAP_S);
  set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_TRIES);
  set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
}

/* Fills in `address`, and returns a socket of its family. */
int socket_open(const Relay *relay, const char *host, int port, struct sockaddr_storage *address) {
  memset(address, 0, sizeof *address);
  int result = strchr(host, ':') ? uv_ip6_addr(host, port, (struct sockaddr_in6 *)address)
                                 : uv_ip4_addr(host, port, (struct sockaddr_in *)address);
  if (result < 0) return result;
  int fd = socket(address->ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd < 0) return -errno;
  tune(relay, fd);
  return fd;
}

int listener_bind(Relay *relay, const char *host, int port) {
  struct sockaddr_storage address;
  int fd = socket_open(relay, host, port, &address);
  if (fd < 0) return fd;
  set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
  if (address.ss_family == AF_INET6) set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0); /* as net does */
  if (bind(fd, (struct sockaddr *)&address, sizeof address) == 0) return fd;
  int error = errno;
  close(fd);
  return -error;
}

/* Returns the port. */
int socket_address(int fd, bool of_peer, char *host, size_t size) {
  union {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
  } address = {0};
  socklen_t length = sizeof address;
  if ((of_peer ? getpeername : getsockname)(fd, &address.any, &length) < 0) return -errno;
  int result = uv_ip_name(&address.any, host, size);
  if (result < 0) return result;
  return ntohs(address.any.sa_family == AF_INET ? address.four.sin_port : address.six.sin6_port);
}

/* Level-triggered, with one accept for each event: an accept that finds nobody is not cheap. */
static int watch(Relay *relay, const Listener *listener) {
  return loop_watch(relay, listener->fd, EPOLLIN, listener->id, 0, SIDE_LISTENER);
}

int listener_open(Relay *relay, int fd, bool inherited, uint32_t id) {
  if (listen(fd, (int)relay->backlog) < 0) return -errno;
  fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
  fcntl(fd, F_SETFD, FD_CLOEXEC);
  Listener *listener = malloc(sizeof *listener);
  if (!listener) return -ENOMEM;
  *listener = (Listener){.fd = fd, .id = id, .inherited = inherited};
  int result = watch(relay, listener);
  if (result < 0) {
    free(listener);
    return result;
  }
  LIST_INSERT_HEAD(&relay->listeners, listener, entry);
  loop_count_user(relay, 1);
  return 0;
}

static Listener *find(const Relay *relay, uint32_t id) {
  Listener *listener = LIST_FIRST(&relay->listeners);
  while (listener && listener->id != id) listener = LIST_NEXT(listener, entry);
  return listener;
}

static void on_rested(uv_timer_t *timer) {
  Relay *relay = timer->data;
  bool resting = false;
  Listener *listener;
  LIST_FOREACH(listener, &relay->listeners, entry) {
    if (listener->resting) listener->resting = watch(relay, listener) < 0;
    resting |= listener->resting;
  }
  if (!resting) uv_timer_stop(timer);
}

void listener_accept(Relay *relay, uint32_t id) {
  Listener *listener = find(relay, id);
  if (!listener) return;
  int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (fd >= 0) {
    /* A client takes its options from our own listener. An inherited one had none to give. */
    if (listener->inherited) tune(relay, fd);
    link_open(relay, fd, id);
  } else if (errno != EAGAIN && errno != ECONNABORTED) {
    epoll_ctl(relay->epoll_fd, EPOLL_CTL_DEL, listener->fd, NULL);
    listener->resting = true;
    uv_timer_start(&relay->accept_timer, on_rested, REST_MS, REST_MS);
  }
}

void listener_close(Relay *relay, uint32_t id) {
  Listener *listener = find(relay, id);
  if (!listener) return;
  /* Closing alone would leave a socket that another process shares in the set. */
  epoll_ctl(relay->epoll_fd, EPOLL_CTL_DEL, listener->fd, NULL);
  close(listener->fd);
  LIST_REMOVE(listener, entry);
  free(listener);
  loop_count_user(relay, -1);
}
