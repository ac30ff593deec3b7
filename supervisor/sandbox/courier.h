/*
 * The node's end of a socket to the warden or a keeper. It never blocks: what the socket cannot
 * take yet waits in a queue, which only the node's own requests can grow.
 */
#pragma once

#include "supervisor/sandbox/message.h"

/* Each may free the courier. */
struct courier_events {
    /* May take what it wants from the message. */
    void (*on_message)(void *arg, struct message *message);
    /* Once, and last. `err` is NULL if the other end has gone. */
    void (*on_close)(void *arg, const struct error *err);
};

struct courier;

/* Takes `fd`. */
struct courier *courier_new(struct loop *loop, int fd, const struct courier_events *events,
                            void *arg);
/* Accepts NULL. */
void courier_free(struct courier *courier);

/* Takes the content of `message`. */
void courier_send(struct courier *courier, struct message *message);
/* Closes the courier with this error, from the loop. */
void courier_fail(struct courier *courier, const struct error *err);
/* Tells the other end that nothing more will come. What it says still arrives. */
void courier_hang_up(struct courier *courier);
/* Without the loop: blocks, sending, until one event has been delivered or the time is over. */
void courier_step(struct courier *courier, int64_t timeout_ms);
