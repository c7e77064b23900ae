/* Binding and accepting. */
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "relay.h"

enum {
  BATCH_CLIENTS = 16,
  REST_MS = 100, /* without a descriptor to accept into, clients wait in the backlog */
};

int listener_bind(Relay *relay, const char *host, int port) {
  Address address = {0};
  int result = socket_parse(host, port, &address);
  int fd = result < 0 ? result : socket_open(&address);
  if (fd < 0) return fd;
  socket_keep_alive(relay, fd);
  socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1);
  /* Both families, as with net. */
  if (address.any.sa_family == AF_INET6) socket_set(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (bind(fd, &address.any, sizeof address) == 0) return fd;
  int error = errno;
  close(fd);
  return -error;
}

/* Level-triggered, so that clients may be left for the next round. */
static int watch(Relay *relay, const Listener *listener) {
  return socket_watch(relay, listener->fd, EPOLLIN, listener->id, 0, SIDE_LISTENER);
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
  relay->users++;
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

/* At least 1. Asking costs far less than an accept that finds nobody. */
static uint32_t clients_to_take(const Listener *listener) {
  struct tcp_info info = {0};
  socklen_t size = sizeof info;
  getsockopt(listener->fd, IPPROTO_TCP, TCP_INFO, &info, &size);
  uint32_t waiting = info.tcpi_unacked; /* on a listener, the length of its backlog */
  return waiting < 1 ? 1 : waiting < BATCH_CLIENTS ? waiting : BATCH_CLIENTS;
}

static void rest(Relay *relay, Listener *listener) {
  epoll_ctl(relay->epoll_fd, EPOLL_CTL_DEL, listener->fd, NULL);
  listener->resting = true;
  uv_timer_start(&relay->accept_timer, on_rested, REST_MS, REST_MS);
}

void listener_accept(Relay *relay, uint32_t id) {
  Listener *listener = find(relay, id);
  if (!listener) return;
  for (uint32_t left = clients_to_take(listener); left > 0; left--) {
    int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
      if (errno != EAGAIN && errno != ECONNABORTED) rest(relay, listener);
      return;
    }
    link_open(relay, fd, listener);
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
  relay->users--;
}
