/* The relay's place in Node's event loop: polling, timers, and the order of a turn. */
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "relay.h"

enum {
  BATCH_EVENTS = 256,
  MAX_ROUNDS = 4,    /* of events in one turn; then the rest of the process runs */
  SWEEP_GAP_MS = 25, /* the least time between looks for stalls, however many links wait */
  /* Keepalive takes four calls to set and does nothing this early, so a brief link never has it. */
  KEEPALIVE_DELAY_MS = 1000,
};

/* Returns how many events there were. */
static int take_events(Relay *relay, bool accepting) {
  struct epoll_event events[BATCH_EVENTS];
  int count = epoll_wait(relay->epoll_fd, events, BATCH_EVENTS, 0);
  relay->now_ms = clock_ms();
  for (int i = 0; i < count; i++) {
    uint32_t id = (uint32_t)(events[i].data.u64 >> 32);
    uint32_t serial = (uint32_t)events[i].data.u64 >> 2;
    int side = events[i].data.u64 & 3;
    if (side == SIDE_LISTENER) {
      if (accepting) listener_accept(relay, id);
      continue;
    }
    Link *link = link_find(relay, id);
    if (!link || link->ends[side].fd < 0 || link->ends[side].serial != serial) continue;
    link_notice(relay, link, &link->ends[side], events[i].events);
  }
  return count;
}

/* A link that joins the queue again waits for the next time. */
static void serve(Relay *relay, Queue queue, void (*action)(Relay *, Link *)) {
  Link *link;
  uint32_t left = relay->queue_lengths[queue];
  while (left-- > 0 && (link = queue_take(relay, queue))) action(relay, link);
}

/* Returns whether it left events in the kernel. */
static bool run_round(Relay *relay) {
  uint32_t users = relay->users;
  relay->dialled = false;
  int count = take_events(relay, true);
  /* The new clients' first events say which of them have spoken already. */
  if (relay->users > users) count = take_events(relay, false);
  serve(relay, QUEUE_TELL, link_tell);
  serve(relay, QUEUE_WORK, link_work);
  return count == BATCH_EVENTS;
}

static void end_turn(Relay *relay) {
  serve(relay, QUEUE_TELL, link_tell);
  relay->in_turn = false;
  loop_settle(relay);
  emit_done(relay);
}

static void take_turn(Relay *relay) {
  relay->in_turn = true;
  /* After a dial, more is likely to be ready at once: another client, or a near backend. */
  for (int round = 0; round < MAX_ROUNDS; round++) {
    if (!run_round(relay) && !relay->dialled) break;
  }
  end_turn(relay);
}

static void on_poll(uv_poll_t *poll, int status, int events) {
  (void)status, (void)events;
  take_turn(poll->data);
}

static void on_idle(uv_idle_t *idle) { take_turn(idle->data); }

static void on_stall_timer(uv_timer_t *timer) {
  Relay *relay = timer->data;
  relay->in_turn = true;
  double due_ms = clock_ms() - relay->stall_ms;
  /* An answer that came while the process was not running is an answer, so read every socket. */
  uint32_t rounds = 3 * relay->users / BATCH_EVENTS + 1;
  while (rounds-- > 0 && run_round(relay)) continue;
  Link *link;
  while ((link = TAILQ_FIRST(&relay->queues[QUEUE_ANSWER])) && link->waiting_since_ms <= due_ms) {
    queue_remove(relay, QUEUE_ANSWER, link);
    emit(relay, EVENT_STALLED, link->id, (double)link->sent_while_waiting, 0);
  }
  end_turn(relay);
}

static void on_keepalive_timer(uv_timer_t *timer) {
  Relay *relay = timer->data;
  relay->keepalive_owed = false;
  for (uint32_t id = 0; id < relay->place_count; id++) {
    Link *link = link_find(relay, id);
    if (link) link_keep_alive(relay, link);
  }
}

static bool is_set(const uv_timer_t *timer) { return uv_is_active((const uv_handle_t *)timer); }

/* Has Node's loop come back for whatever is due. It follows every change made outside a turn. */
void loop_settle(Relay *relay) {
  if (relay->in_turn) return;
  if (relay->users > 0) uv_ref((uv_handle_t *)&relay->poll);
  else uv_unref((uv_handle_t *)&relay->poll);

  bool due = relay->queue_lengths[QUEUE_TELL] > 0 || relay->queue_lengths[QUEUE_WORK] > 0;
  if (due) uv_idle_start(&relay->idle, on_idle);
  else uv_idle_stop(&relay->idle);

  const Link *first = TAILQ_FIRST(&relay->queues[QUEUE_ANSWER]);
  if (first && !is_set(&relay->stall_timer)) {
    double left_ms = first->waiting_since_ms + relay->stall_ms + 1 - clock_ms();
    uint64_t delay_ms = left_ms > SWEEP_GAP_MS ? (uint64_t)left_ms : SWEEP_GAP_MS;
    uv_timer_start(&relay->stall_timer, on_stall_timer, delay_ms, 0);
  }
  if (relay->keepalive_owed && !is_set(&relay->keepalive_timer)) {
    uv_timer_start(&relay->keepalive_timer, on_keepalive_timer, KEEPALIVE_DELAY_MS, 0);
  }
}

#define HANDLES(relay)                                                               \
  {(uv_handle_t *)&(relay)->poll,         (uv_handle_t *)&(relay)->idle,             \
   (uv_handle_t *)&(relay)->stall_timer,  (uv_handle_t *)&(relay)->accept_timer,     \
   (uv_handle_t *)&(relay)->pipe_timer,   (uv_handle_t *)&(relay)->keepalive_timer}

int loop_open(Relay *relay, uv_loop_t *loop) {
  relay->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
  if (relay->epoll_fd < 0) return -errno;
  int result = uv_poll_init(loop, &relay->poll, relay->epoll_fd);
  if (result < 0) {
    close(relay->epoll_fd);
    return result;
  }
  uv_idle_init(loop, &relay->idle);
  uv_timer_init(loop, &relay->stall_timer);
  uv_timer_init(loop, &relay->accept_timer);
  uv_timer_init(loop, &relay->pipe_timer);
  uv_timer_init(loop, &relay->keepalive_timer);
  uv_handle_t *handles[] = HANDLES(relay);
  relay->open_handles = sizeof handles / sizeof *handles;
  for (int i = 0; i < relay->open_handles; i++) {
    handles[i]->data = relay;
    uv_unref(handles[i]);
  }
  /* Only a handle that is referenced keeps every version of libuv from sleeping. */
  uv_ref((uv_handle_t *)&relay->idle);
  for (Queue queue = 0; queue < QUEUES; queue++) TAILQ_INIT(&relay->queues[queue]);
  for (int i = 0; i < MAX_PIPES; i++) relay->pipes[i] = (Pipe){.read_fd = -1, .write_fd = -1};
  return uv_poll_start(&relay->poll, UV_READABLE, on_poll);
}

/* Calls `closed` for each of `open_handles`. */
void loop_close(Relay *relay, uv_close_cb closed) {
  while (!LIST_EMPTY(&relay->listeners)) listener_close(relay, LIST_FIRST(&relay->listeners)->id);
  for (uint32_t id = 0; id < relay->place_count; id++) {
    Link *link = link_find(relay, id);
    if (!link) continue;
    link_close(relay, link, false);
    link_forget(relay, link);
  }
  free(relay->places);
  flow_close_spare_pipes(relay);
  uv_handle_t *handles[] = HANDLES(relay);
  for (int i = 0; i < relay->open_handles; i++) uv_close(handles[i], closed);
  close(relay->epoll_fd);
}
