#include "supervisor/sandbox/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"

struct letter {
    STAILQ_ENTRY(letter) link;
    struct message message;
};

struct channel {
    int fd;
    struct io io;
    STAILQ_HEAD(, letter) queue;
    struct soon closing;
    struct error *failure;
    const struct channel_events *events;
    void *arg;
};

static void drop_first(struct channel *channel)
{
    struct letter *letter = STAILQ_FIRST(&channel->queue);

    STAILQ_REMOVE_HEAD(&channel->queue, link);
    message_release(&letter->message);
    free(letter);
}

static void flush(struct channel *channel)
{
    struct error err;

    while (!channel->failure && !STAILQ_EMPTY(&channel->queue)) {
        if (message_send(channel->fd, &STAILQ_FIRST(&channel->queue)->message, MSG_DONTWAIT,
                         &err) == 0)
            drop_first(channel);
        else if (err.code == ERROR_UNAVAILABLE)
            break;
        else
            channel_fail(channel, &err);
    }
    if (!channel->failure)
        io_want(&channel->io, true, !STAILQ_EMPTY(&channel->queue));
}

static void on_failure(void *arg)
{
    struct channel *channel = arg;
    struct error err = *channel->failure;

    soon_stop(&channel->closing);
    channel->events->on_close(channel->arg, &err);
}

void channel_step(struct channel *channel, int64_t timeout_ms)
{
    AUTO(message_release) struct message message = { 0 };
    struct pollfd ready = { .fd = channel->fd };
    struct error err;

    flush(channel);
    if (channel->failure) {
        on_failure(channel);
        return;
    }
    ready.events = POLLIN | (STAILQ_EMPTY(&channel->queue) ? 0 : POLLOUT);
    if (poll(&ready, 1, (int)timeout_ms) <= 0 || ready.revents == POLLOUT)
        return;

    int result = message_receive(channel->fd, false, &message, &err);
    if (result > 0) {
        channel->events->on_message(channel->arg, &message);
        return;
    }
    io_stop(&channel->io);
    channel->events->on_close(channel->arg, result < 0 ? &err : NULL);
}

static void on_ready(void *arg)
{
    channel_step(arg, 0);
}

struct channel *channel_new(struct loop *loop, int fd, const struct channel_events *events,
                            void *arg)
{
    struct channel *channel = NEW(struct channel);

    *channel = (struct channel){ .fd = fd, .events = events, .arg = arg };
    STAILQ_INIT(&channel->queue);
    fd_set_nonblocking(fd);
    soon_init(&channel->closing, loop, on_failure, channel);
    io_init(&channel->io, loop, fd, on_ready, channel);
    io_want(&channel->io, true, false);
    return channel;
}

void channel_free(struct channel *channel)
{
    if (!channel)
        return;
    io_stop(&channel->io);
    soon_stop(&channel->closing);
    while (!STAILQ_EMPTY(&channel->queue))
        drop_first(channel);
    close(channel->fd);
    free(channel->failure);
    free(channel);
}

void channel_send(struct channel *channel, struct message *message)
{
    struct letter *letter = NEW(struct letter);
    bool is_first = STAILQ_EMPTY(&channel->queue);

    letter->message = *message;
    *message = (struct message){ 0 };
    STAILQ_INSERT_TAIL(&channel->queue, letter, link);
    if (is_first)
        flush(channel);
}

void channel_fail(struct channel *channel, const struct error *err)
{
    if (channel->failure)
        return;
    channel->failure = NEW(struct error);
    *channel->failure = *err;
    io_stop(&channel->io);
    soon_schedule(&channel->closing);
}

void channel_hang_up(struct channel *channel)
{
    shutdown(channel->fd, SHUT_WR);
}
