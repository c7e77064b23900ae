/* Which links are due. A link is in each queue at most once. loop.c serves them. */
#include "relay.h"

void queue_add(Relay *relay, Queue queue, Link *link) {
  if (link->queued[queue]) return;
  link->queued[queue] = true;
  relay->queue_lengths[queue]++;
  TAILQ_INSERT_TAIL(&relay->queues[queue], link, entries[queue]);
}

void queue_remove(Relay *relay, Queue queue, Link *link) {
  if (!link->queued[queue]) return;
  link->queued[queue] = false;
  relay->queue_lengths[queue]--;
  TAILQ_REMOVE(&relay->queues[queue], link, entries[queue]);
}

/* The first, or NULL. */
Link *queue_take(Relay *relay, Queue queue) {
  Link *link = TAILQ_FIRST(&relay->queues[queue]);
  if (link) queue_remove(relay, queue, link);
  return link;
}
