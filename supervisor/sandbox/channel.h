/*
 * The node's end of a socket to the warden or a keeper. It never blocks: what the socket cannot
 * take yet waits in a queue, which only the node's own requests can grow.
 */
#pragma once

#include "supervisor/sandbox/message.h"

/* Each may free the channel. */
struct channel_events {
    /* May take what it wants from the message. */
    void (*on_message)(void *arg, struct message *message);
    /* Once, and last. `err` is NULL if the other end has gone. */
    void (*on_close)(void *arg, const struct error *err);
};

struct channel;

/* Takes `fd`. */
struct channel *channel_new(struct loop *loop, int fd, const struct channel_events *events,
                            void *arg);
/* Accepts NULL. */
void channel_free(struct channel *channel);

/* Takes the content of `message`. */
void channel_send(struct channel *channel, struct message *message);
/* Closes the channel with this error, from the loop. */
void channel_fail(struct channel *channel, const struct error *err);
/* Tells the other end that nothing more will come. What it says still arrives. */
void channel_hang_up(struct channel *channel);
/* Without the loop: blocks, sending, until one event has been delivered or the time is over. */
void channel_step(struct channel *channel, int64_t timeout_ms);
