/* A link's life. After any emit(), JavaScript may have dropped an attempt or ended the link. */
#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "relay.h"

enum { FIRST_PLACES = 64 };

static const End NO_END = {.fd = -1};

static int watch(Relay *relay, Link *link, int side) {
  End *end = &link->ends[side];
  end->serial = ++relay->serial & (UINT32_MAX >> 2);
  uint32_t events = EPOLLIN | EPOLLOUT | EPOLLPRI | EPOLLRDHUP | EPOLLET;
  return loop_watch(relay, end->fd, events, link->id, end->serial, side);
}

static void close_end(End *end, bool reset) {
  if (end->fd >= 0) {
    static const struct linger at_once = {.l_onoff = 1};
    if (reset) setsockopt(end->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    close(end->fd);
  }
  flow_discard(end);
  *end = NO_END;
}

static bool make_place(Relay *relay) {
  if (relay->first_free < relay->place_count) return true;
  uint32_t count = relay->place_count ? relay->place_count * 2 : FIRST_PLACES;
  Place *places = realloc(relay->places, count * sizeof *places);
  if (!places) return false;
  for (uint32_t id = relay->place_count; id < count; id++) places[id] = (Place){NULL, id + 1};
  relay->places = places;
  relay->place_count = count;
  return true;
}

Link *link_find(const Relay *relay, uint32_t id) {
  return id < relay->place_count ? relay->places[id].link : NULL;
}

void link_open(Relay *relay, int fd, uint32_t listener_id) {
  End client = {.fd = fd, .connected = true, .writable = true};
  Link *link = make_place(relay) ? malloc(sizeof *link) : NULL;
  if (!link) {
    close_end(&client, true);
    return;
  }
  *link = (Link){
      .id = relay->first_free,
      .ends = {NO_END, NO_END, client},
      .sent_at_ms = relay->now_ms,
      .asked_at_ms = relay->now_ms,
      .received_at_ms = relay->now_ms,
  };
  relay->first_free = relay->places[link->id].next_free;
  relay->places[link->id].link = link;
  loop_count_user(relay, 1);
  if (watch(relay, link, SIDE_CLIENT) < 0) link_finish(relay, link, true);
  else emit(relay, EVENT_ACCEPTED, link->id, listener_id, 0);
}

void link_report(const Relay *relay, const Link *link) {
  double now_ms = loop_clock_ms();
  relay->counts[COUNT_SENT] = (double)link->sent;
  relay->counts[COUNT_RECEIVED] = (double)link->received;
  relay->counts[COUNT_UNANSWERED] = (double)link->unanswered;
  relay->counts[COUNT_SINCE_SENT_MS] = now_ms - link->sent_at_ms;
  relay->counts[COUNT_SINCE_RECEIVED_MS] = now_ms - link->received_at_ms;
  relay->counts[COUNT_SINCE_ASKED_MS] = now_ms - link->asked_at_ms;
  relay->counts[COUNT_BACKLOGGED] =
      is_backlogged(&link->ends[SIDE_CLIENT]) || (link->backend && is_backlogged(link->backend));
}

void link_finish(Relay *relay, Link *link, bool reset) {
  for (int side = 0; side <= SIDE_CLIENT; side++) close_end(&link->ends[side], reset);
  relay->places[link->id] = (Place){NULL, relay->first_free};
  relay->first_free = link->id;
  loop_count_user(relay, -1);
  loop_forget(relay, link);
}

/* Only in the link's own turn, which keeps it in memory. */
static void finish_and_tell(Relay *relay, Link *link, bool reset) {
  link_report(relay, link);
  link_finish(relay, link, reset);
  emit(relay, EVENT_CLOSED, link->id, 0, 0);
}

void link_dial(Relay *relay, Link *link, int slot, const char *host, int port) {
  End *end = &link->ends[slot];
  if (link->backend || end->fd >= 0 || end->error) return;
  struct sockaddr_storage address;
  int result = socket_open(relay, host, port, &address);
  if (result >= 0) {
    end->fd = result;
    bool begun =
        connect(end->fd, (struct sockaddr *)&address, sizeof address) == 0 || errno == EINPROGRESS;
    result = begun ? watch(relay, link, slot) : -errno;
  }
  relay->dialled = true;
  if (result >= 0) return;
  end->error = -result;
  loop_schedule(relay, link);
}

void link_send(Relay *relay, Link *link, int slot, const char *bytes, size_t length) {
  End *end = &link->ends[slot];
  if (link->backend || end->fd < 0) return;
  flow_write(end, bytes, length, false);
  if (end->error) loop_schedule(relay, link);
}

void link_drop(Link *link, int slot) {
  if (!link->backend) close_end(&link->ends[slot], false);
}

void link_splice(Relay *relay, Link *link, int slot) {
  End *end = &link->ends[slot];
  if (link->backend || end->fd < 0) return;
  link_drop(link, 1 - slot);
  link->backend = end;
  if (link->unanswered > 0 && !end->answered) {
    loop_await_answer(relay, link, link->unanswered, loop_clock_ms());
  }
  loop_schedule(relay, link);
}

void link_notice(End *end, uint32_t events) {
  if (events & EPOLLIN) end->readable = true;
  if (events & EPOLLOUT) end->writable = true;
  if (events & EPOLLRDHUP) end->fin_arrived = true;
  if (events & EPOLLPRI) end->urgent = end->readable = true;
  if ((events & EPOLLERR) && !end->error) {
    socklen_t size = sizeof end->error;
    getsockopt(end->fd, SOL_SOCKET, SO_ERROR, &end->error, &size);
    if (!end->error) end->error = ECONNRESET;
  }
}

int link_retransmits(const Link *link) {
  struct tcp_info info;
  socklen_t size = sizeof info;
  bool known = link->backend && getsockopt(link->backend->fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0;
  return known && info.tcpi_unacked > 0 ? info.tcpi_retransmits : 0;
}

void link_stall(Relay *relay, Link *link) {
  emit(relay, EVENT_STALLED, link->id, (double)link->sent_while_waiting, 0);
}

static void note_sent(const Relay *relay, Link *link, size_t length) {
  link->sent += length;
  link->unanswered += length;
  link->sent_at_ms = relay->now_ms;
  if (length > relay->asking_bytes) link->asked_at_ms = relay->now_ms;
}

static void pass_end(const End *from, End *to) {
  if (!from->ended || to->shut || is_backlogged(to)) return;
  shutdown(to->fd, SHUT_WR); /* if it fails, epoll brings the error */
  to->shut = true;
}

static void step_spliced(Relay *relay, Link *link) {
  End *client = &link->ends[SIDE_CLIENT], *backend = link->backend;
  size_t received = flow_move(relay, link, backend, client);
  if (received > 0) {
    link->received += received;
    link->received_at_ms = relay->now_ms;
  }
  if (received > 0 && received != relay->window_update_bytes) {
    link->unanswered = 0;
    loop_stop_waiting(relay, link);
  }
  size_t sent = flow_move(relay, link, client, backend);
  if (sent > 0) {
    note_sent(relay, link, sent);
    loop_await_answer(relay, link, sent, relay->now_ms);
  }
  if (client->error || backend->error) {
    finish_and_tell(relay, link, true);
  } else if (client->ended && backend->ended && !is_backlogged(client) && !is_backlogged(backend)) {
    finish_and_tell(relay, link, false);
  } else {
    pass_end(backend, client);
    pass_end(client, backend);
  }
}

/* Each of the next two tells JavaScript at most one thing, and returns whether it did. */

static bool step_client(Relay *relay, Link *link) {
  End *client = &link->ends[SIDE_CLIENT];
  bool wanted = !client->ended && !client->error && link->sent <= relay->opening_limit_bytes;
  size_t length = wanted && client->readable ? flow_read(relay, client) : 0;
  if (length > 0) {
    /* An end behind these bytes is found again by the next step. */
    if (client->ended) client->readable = true;
    client->ended = false;
    note_sent(relay, link, length);
    emit(relay, EVENT_CLIENT_SENT, link->id, (double)length, 0);
  } else if (client->error) {
    finish_and_tell(relay, link, true);
  } else if (wanted && client->ended) {
    emit(relay, EVENT_CLIENT_ENDED, link->id, 0, 0);
  } else {
    return false;
  }
  return true;
}

/* Whether an attempt has bytes to read. They stay in the kernel until the splice. */
static bool has_answer(End *end) {
  if (!end->fin_arrived && !end->urgent && !end->error) return true;
  char byte;
  ssize_t length = recv(end->fd, &byte, 1, MSG_PEEK);
  if (length > 0) return true;
  end->readable = false;
  if (length < 0 && errno != EAGAIN) end->error = errno;
  end->ended = length == 0 && !end->error;
  return false;
}

static bool step_attempt(Relay *relay, Link *link, int slot) {
  End *end = &link->ends[slot];
  if (!end->connected && end->writable && !end->error) {
    end->connected = true;
    emit(relay, EVENT_CONNECTED, link->id, slot, 0);
    return true;
  }
  flow_flush(end);
  if (end->connected && end->readable && !end->answered && !end->ended) {
    end->answered = has_answer(end);
    if (end->answered || end->ended) {
      emit(relay, end->answered ? EVENT_ANSWERED : EVENT_ENDED, link->id, slot, 0);
      return true;
    }
  }
  int error = end->error;
  if (!error) return false;
  close_end(end, false);
  emit(relay, EVENT_FAILED, link->id, slot, -error);
  return true;
}

void link_step(Relay *relay, Link *link) {
  while (!link->over && !link->backend) {
    bool told =
        step_client(relay, link) || step_attempt(relay, link, 0) || step_attempt(relay, link, 1);
    if (!told) return;
  }
  if (!link->over) step_spliced(relay, link);
}
