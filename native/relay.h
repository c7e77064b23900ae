/*
 * The native relay. src/proxy/relay.ts states what it must do; it decides nothing.
 *
 * Every socket is in one edge-triggered epoll set, which Node's event loop watches as a single
 * descriptor. An edge only sets flags on an End, and a call from JavaScript only changes state.
 * link_step() then does whatever the state allows, and it alone tells JavaScript what happened.
 *
 *   module.c    the calls from and to JavaScript
 *   loop.c      epoll, timers, and whose turn it is
 *   listener.c  binding and accepting
 *   link.c      a link's life, from the accept to the close
 *   flow.c      moving bytes one way
 */
#ifndef APILB_RELAY_H
#define APILB_RELAY_H

#include <node_api.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>
#include <uv.h>

/* src/proxy/native-module.ts has the same two lists. */
typedef enum {
  EVENT_ACCEPTED,
  EVENT_CLIENT_SENT,
  EVENT_CLIENT_ENDED,
  EVENT_CONNECTED,
  EVENT_ANSWERED,
  EVENT_ENDED,
  EVENT_FAILED,
  EVENT_STALLED,
  EVENT_CLOSED,
} Event;

enum {
  COUNT_SENT,
  COUNT_RECEIVED,
  COUNT_UNANSWERED,
  COUNT_SINCE_SENT_MS,
  COUNT_SINCE_RECEIVED_MS,
  COUNT_SINCE_ASKED_MS,
  COUNT_BACKLOGGED,
  COUNTS,
};

/* What an epoll event is about. 0 and 1 are the slots. */
enum { SIDE_CLIENT = 2, SIDE_LISTENER = 3 };

/* Two descriptors each. With all of them in use, bytes are copied instead. */
enum { MAX_PIPES = 8 };

typedef struct {
  int read_fd, write_fd; /* -1 until it is needed */
  size_t length;
  bool lent;
} Pipe;

typedef struct {
  size_t start, end;
  char bytes[];
} Outbox;

/* One socket of a link. */
typedef struct {
  int fd;          /* -1 for none */
  int error;       /* an errno that has yet to be acted on */
  uint32_t serial; /* tells its events from those of a socket that had its place before */
  bool connected : 1;
  bool readable : 1;
  bool writable : 1;
  bool fin_arrived : 1; /* its end is in the kernel, perhaps behind bytes */
  bool urgent : 1;      /* it sent urgent data, at which reads stop short */
  bool bulk : 1;        /* its last read was large, so the next goes through a pipe */
  bool answered : 1;
  bool ended : 1; /* its end has been read */
  bool shut : 1;  /* the other side's end has been passed to it */
  /* What waits to be written to it. Nothing is read for it until both are gone. */
  Outbox *outbox;
  Pipe *pipe;
} End;

typedef struct Link {
  uint32_t id;
  bool over, due, waiting;
  End ends[3];
  End *backend; /* NULL while opening */
  uint64_t sent, received, unanswered, sent_while_waiting;
  double sent_at_ms, asked_at_ms, received_at_ms, waiting_since_ms;
  TAILQ_ENTRY(Link) due_entry, waiting_entry;
} Link;

typedef struct Listener {
  int fd;
  uint32_t id;
  bool inherited, resting;
  LIST_ENTRY(Listener) entry;
} Listener;

typedef struct {
  Link *link;
  uint32_t next_free;
} Place;

typedef struct {
  uint32_t opening_limit_bytes, stall_ms, keepalive_ms, backlog, window_update_bytes, asking_bytes;

  /* Shared with JavaScript. Each is good only until the next call or event. */
  char *scratch;
  size_t scratch_size;
  double *counts;

  napi_env env;
  napi_ref on_event, scratch_ref, counts_ref;
  napi_async_context context;
  napi_async_cleanup_hook_handle cleanup;
  napi_handle_scope handles;
  napi_callback_scope scope; /* NULL until a turn's first event */
  napi_value callback;

  int epoll_fd;
  uv_poll_t poll;
  uv_idle_t idle;
  uv_timer_t stall_timer, accept_timer, pipe_timer;
  int open_handles;
  uint32_t users; /* links and listeners: they keep the process alive */
  uint32_t serial;
  double now_ms;
  bool dialled; /* in this round of events */

  Place *places; /* indexed by a link's id */
  uint32_t place_count, first_free;
  Link *current; /* the link whose turn it is; it is freed only when that ends */
  TAILQ_HEAD(, Link) due, waiting;
  LIST_HEAD(, Listener) listeners;
  Pipe pipes[MAX_PIPES];
} Relay;

/* Functions that return int give 0 or more, or a negative errno. */

/* module.c */
void emit(Relay *relay, Event event, uint32_t id, double first, int second);
void emit_done(Relay *relay);

/* loop.c */
int loop_open(Relay *relay, uv_loop_t *loop);
void loop_close(Relay *relay, uv_close_cb closed);
double loop_clock_ms(void);
void loop_count_user(Relay *relay, int change);
int loop_watch(Relay *relay, int fd, uint32_t events, uint32_t id, uint32_t serial, int side);
void loop_schedule(Relay *relay, Link *link);
void loop_postpone(Relay *relay, Link *link);
void loop_await_answer(Relay *relay, Link *link, uint64_t length, double now_ms);
void loop_stop_waiting(Relay *relay, Link *link);
void loop_forget(Relay *relay, Link *link);

/* listener.c */
int listener_bind(Relay *relay, const char *host, int port);
int listener_open(Relay *relay, int fd, bool inherited, uint32_t id);
int socket_address(int fd, bool of_peer, char *host, size_t size);
void listener_accept(Relay *relay, uint32_t id);
void listener_close(Relay *relay, uint32_t id);
int socket_open(const Relay *relay, const char *host, int port, struct sockaddr_storage *address);

/* link.c */
void link_open(Relay *relay, int fd, uint32_t listener_id);
Link *link_find(const Relay *relay, uint32_t id);
void link_notice(End *end, uint32_t events);
void link_step(Relay *relay, Link *link);
void link_stall(Relay *relay, Link *link);
void link_dial(Relay *relay, Link *link, int slot, const char *host, int port);
void link_send(Relay *relay, Link *link, int slot, const char *bytes, size_t length);
void link_drop(Link *link, int slot);
void link_splice(Relay *relay, Link *link, int slot);
void link_report(const Relay *relay, const Link *link);
int link_retransmits(const Link *link);
void link_finish(Relay *relay, Link *link, bool reset);

/* flow.c */
size_t flow_read(Relay *relay, End *from);
void flow_write(End *to, const char *bytes, size_t length, bool last);
bool flow_flush(End *to);
size_t flow_move(Relay *relay, Link *link, End *from, End *to);
void flow_discard(End *to);
void flow_close_spare_pipes(Relay *relay);

static inline bool is_backlogged(const End *end) { return end->outbox || end->pipe; }

#endif
