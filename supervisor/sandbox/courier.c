#include "supervisor/sandbox/courier.h"

#include <poll.h>
#include <sys/socket.h>

#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"

struct letter {
    STAILQ_ENTRY(letter) link;
    struct message message;
};

struct courier {
    int fd;
    struct io io;
    STAILQ_HEAD(, letter) queue;
    struct soon closing;
    struct error *failure;
    const struct courier_events *events;
    void *arg;
};

static void drop_first(struct courier *courier)
{
    struct letter *letter = STAILQ_FIRST(&courier->queue);

    STAILQ_REMOVE_HEAD(&courier->queue, link);
    message_release(&letter->message);
    free(letter);
}

static void flush(struct courier *courier)
{
    struct error err;

    while (!courier->failure && !STAILQ_EMPTY(&courier->queue)) {
        if (message_send(courier->fd, &STAILQ_FIRST(&courier->queue)->message, MSG_DONTWAIT,
                         &err) == 0)
            drop_first(courier);
        else if (err.code == ERROR_UNAVAILABLE)
            break;
        else
            courier_fail(courier, &err);
    }
    if (!courier->failure)
        io_want(&courier->io, true, !STAILQ_EMPTY(&courier->queue));
}

static void on_failure(void *arg)
{
    struct courier *courier = arg;
    struct error err = *courier->failure;

    soon_stop(&courier->closing);
    courier->events->on_close(courier->arg, &err);
}

void courier_step(struct courier *courier, int64_t timeout_ms)
{
    AUTO(message_release) struct message message = { 0 };
    struct pollfd ready = { .fd = courier->fd };
    struct error err;

    flush(courier);
    if (courier->failure) {
        on_failure(courier);
        return;
    }
    ready.events = POLLIN | (STAILQ_EMPTY(&courier->queue) ? 0 : POLLOUT);
    if (poll(&ready, 1, (int)timeout_ms) <= 0 || ready.revents == POLLOUT)
        return;

    int result = message_receive(courier->fd, false, &message, &err);
    if (result > 0) {
        courier->events->on_message(courier->arg, &message);
        return;
    }
    io_stop(&courier->io);
    courier->events->on_close(courier->arg, result < 0 ? &err : NULL);
}

static void on_ready(void *arg)
{
    courier_step(arg, 0);
}

struct courier *courier_new(struct loop *loop, int fd, const struct courier_events *events,
                            void *arg)
{
    struct courier *courier = NEW(struct courier);

    *courier = (struct courier){ .fd = fd, .events = events, .arg = arg };
    STAILQ_INIT(&courier->queue);
    fd_set_nonblocking(fd);
    soon_init(&courier->closing, loop, on_failure, courier);
    io_init(&courier->io, loop, fd, on_ready, courier);
    io_want(&courier->io, true, false);
    return courier;
}

void courier_free(struct courier *courier)
{
    if (!courier)
        return;
    io_stop(&courier->io);
    soon_stop(&courier->closing);
    while (!STAILQ_EMPTY(&courier->queue))
        drop_first(courier);
    close(courier->fd);
    free(courier->failure);
    free(courier);
}

void courier_send(struct courier *courier, struct message *message)
{
    struct letter *letter = NEW(struct letter);
    bool is_first = STAILQ_EMPTY(&courier->queue);

    letter->message = *message;
    *message = (struct message){ 0 };
    STAILQ_INSERT_TAIL(&courier->queue, letter, link);
    if (is_first)
        flush(courier);
}

void courier_fail(struct courier *courier, const struct error *err)
{
    if (courier->failure)
        return;
    courier->failure = NEW(struct error);
    *courier->failure = *err;
    io_stop(&courier->io);
    soon_schedule(&courier->closing);
}

void courier_hang_up(struct courier *courier)
{
    shutdown(courier->fd, SHUT_WR);
}
