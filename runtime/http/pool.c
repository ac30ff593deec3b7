#include "runtime/http/pool.h"

#include "runtime/base/alloc.h"
#include "runtime/base/list.h"
#include "runtime/http/h1_backend.h"
#include "runtime/http/h2_leg.h"
#include "runtime/http/h2c.h"
#include "runtime/http/leg_driver.h"
#include "runtime/net/socket.h"

/* More at once would only overflow a small server's backlog. */
#define DIALS_MAX 16
/* Short, because a server with few workers gives one to each HTTP/1.1 connection, idle or not. */
#define H1_IDLE_MS 1500

/* It is being dialled until it has a stream, and then has `h1` or `h2`. */
struct connection {
    LIST_ENTRY(connection) link, spare_link;
    struct pool *pool;
    void *dial;
    struct stream *stream;
    struct soon step;
    struct timer idle;
    struct h1_backend *h1;
    struct h2_session *h2;
    size_t request_count; /* its share of the pool's */
    bool is_ready, is_spare;
};

struct waiter {
    TAILQ_ENTRY(waiter) link;
    struct pool *pool;
    struct leg *leg;
    const struct http_head *request;
};

struct pool {
    struct pool_spec spec;
    LIST_HEAD(, connection) connections;
    LIST_HEAD(, connection) spares; /* those that can take a request, the last used first */
    TAILQ_HEAD(, waiter) waiters;
    size_t waiter_count, request_count; /* without a connection, and with one */
    size_t unready_count;
    bool is_closed;
};

static const struct error gone = { ERROR_UNAVAILABLE, "the backend is gone" };

static void waiter_free(void *arg)
{
    struct waiter *waiter = arg;

    TAILQ_REMOVE(&waiter->pool->waiters, waiter, link);
    waiter->pool->waiter_count--;
    free(waiter);
}

static void abort_waiters(struct pool *pool, const struct error *err)
{
    for (struct waiter *waiter = TAILQ_FIRST(&pool->waiters), *next; waiter; waiter = next) {
        next = TAILQ_NEXT(waiter, link);
        leg_abort(waiter->leg, LEG_UNREACHED, err);
        waiter_free(waiter);
    }
}

static void set_load(struct connection *connection, size_t request_count, bool is_spare)
{
    struct pool *pool = connection->pool;

    pool->request_count += request_count - connection->request_count;
    connection->request_count = request_count;
    if (is_spare && !connection->is_spare)
        LIST_INSERT_HEAD(&pool->spares, connection, spare_link);
    else if (!is_spare && connection->is_spare)
        LIST_REMOVE(connection, spare_link);
    connection->is_spare = is_spare;
}

static void note_load(struct connection *connection)
{
    if (connection->h2) {
        set_load(connection, h2_session_load(connection->h2),
                 connection->is_ready && h2_session_has_room(connection->h2));
    } else if (h1_backend_is_busy(connection->h1)) {
        set_load(connection, 1, false);
        timer_stop(&connection->idle);
    } else if (!connection->is_spare) {
        set_load(connection, 0, true);
        timer_start(&connection->idle, H1_IDLE_MS);
    }
}

static void connection_free(struct connection *connection, const struct error *why)
{
    struct pool *pool = connection->pool;

    if (connection->dial)
        pool->spec.cancel_dial(connection->dial);
    h1_backend_free(connection->h1, why);
    h2_session_free(connection->h2, why);
    stream_free(connection->stream);
    soon_stop(&connection->step);
    timer_stop(&connection->idle);
    set_load(connection, 0, false);
    pool->unready_count -= !connection->is_ready;
    LIST_REMOVE(connection, link);
    free(connection);
}

static void send_request(struct connection *connection, struct leg *leg,
                         const struct http_head *request)
{
    if (connection->h2)
        leg_attach_stream(leg, connection->h2, request);
    else
        h1_backend_send(connection->h1, leg, request);
    note_load(connection);
}

static void dial_more(struct pool *pool);

static void serve_waiters(struct pool *pool)
{
    for (struct waiter *waiter = TAILQ_FIRST(&pool->waiters), *next;
         waiter && !LIST_EMPTY(&pool->spares); waiter = next) {
        next = TAILQ_NEXT(waiter, link);
        send_request(LIST_FIRST(&pool->spares), waiter->leg, waiter->request);
        waiter_free(waiter);
    }
    dial_more(pool);
}

/* One that never became ready speaks for the backend, so those who wait are told. */
static void on_close(void *arg, const struct error *err)
{
    struct connection *connection = arg;
    struct pool *pool = connection->pool;
    struct error why = *err;

    if (!connection->is_ready) {
        if (connection->h2)
            error_prefix(&why, "port %d does not speak h2c", pool->spec.port);
        abort_waiters(pool, &why);
    }
    connection_free(connection, &why);
}

static void on_end(void *arg)
{
    static const struct error ended = { ERROR_UNAVAILABLE, "the backend closed the connection" };
    struct connection *connection = arg;

    set_load(connection, connection->request_count, false);
    if (connection->h1)
        h1_backend_end(connection->h1);
    on_close(connection, &ended);
}

static void on_idle(void *arg)
{
    connection_free(arg, &gone);
}

static void become_ready(struct connection *connection)
{
    connection->is_ready = true;
    connection->pool->unready_count--;
}

/* Requests wait for the backend's settings, which say how many it takes at once. */
static int step_h2(struct connection *connection, struct error *err)
{
    if (h2c_step(connection->h2, connection->stream, err) < 0) {
        stream_flush(connection->stream);
        return -1;
    }
    if (!h2_session_is_greeted(connection->h2))
        return 0;
    /* Else a backend could have us keep any number of connections that are of no use. */
    if (!h2_session_stream_count(connection->h2) && !h2_session_has_room(connection->h2))
        return error_set(err, ERROR_UNAVAILABLE, "it takes no request");
    if (!connection->is_ready)
        become_ready(connection);
    return 0;
}

static void on_step(void *arg)
{
    struct connection *connection = arg;
    struct pool *pool = connection->pool;
    struct error err;

    if ((connection->h2 ? step_h2(connection, &err) : h1_backend_step(connection->h1, &err)) < 0) {
        on_close(connection, &err);
        return;
    }
    note_load(connection);
    if (pool->is_closed && !connection->request_count)
        connection_free(connection, &gone);
    else
        serve_waiters(pool);
}

static void on_output(void *arg)
{
    soon_schedule(&((struct connection *)arg)->step);
}

static void on_dialled(void *arg, int fd, const struct error *err)
{
    static const struct stream_events events = {
        .on_input = on_step, .on_drain = on_step, .on_end = on_end, .on_close = on_close
    };
    static const struct error no_memory = { ERROR_UNAVAILABLE, "no memory for an HTTP/2 session" };
    struct connection *connection = arg;
    const struct pool_spec *spec = &connection->pool->spec;

    connection->dial = NULL;
    if (err) {
        on_close(connection, err);
        return;
    }
    socket_disable_delay(fd);
    connection->stream = stream_new(spec->loop, fd, NULL, &events, connection);
    if (spec->is_h2) {
        connection->h2 = h2_session_new(
            &(struct h2_session_spec){ NULL, on_output, connection, H2C_STREAM_WINDOW_BYTES });
        if (!connection->h2)
            on_close(connection, &no_memory);
    } else {
        connection->h1 = h1_backend_new(connection->stream, fd, &connection->step);
        become_ready(connection);
        on_step(connection);
    }
}

static void dial_more(struct pool *pool)
{
    const struct pool_spec *spec = &pool->spec;

    while (pool->unready_count < MIN(pool->waiter_count, spec->is_h2 ? 1 : DIALS_MAX)) {
        struct connection *connection = NEW(struct connection);

        connection->pool = pool;
        soon_init(&connection->step, spec->loop, on_step, connection);
        timer_init(&connection->idle, spec->loop, on_idle, connection);
        LIST_INSERT_HEAD(&pool->connections, connection, link);
        pool->unready_count++;
        connection->dial = spec->dial(spec->arg, spec->port, on_dialled, connection);
    }
}

struct pool *pool_new(const struct pool_spec *spec)
{
    struct pool *pool = NEW(struct pool);

    pool->spec = *spec;
    TAILQ_INIT(&pool->waiters);
    return pool;
}

static void await_connection(struct pool *pool, struct leg *leg, const struct http_head *request)
{
    static const struct leg_driver driver = { .drop = waiter_free };
    struct waiter *waiter = NEW(struct waiter);

    *waiter = (struct waiter){ .pool = pool, .leg = leg, .request = request };
    TAILQ_INSERT_TAIL(&pool->waiters, waiter, link);
    pool->waiter_count++;
    leg_attach(leg, &driver, waiter);
    dial_more(pool);
}

struct leg *pool_open(struct pool *pool, const struct http_head *request)
{
    struct leg *leg = leg_new(pool->spec.loop, NULL);
    struct error err;

    if (!leg_check_request(leg, request))
        return leg;
    if (pool->is_closed) {
        leg_abort(leg, LEG_UNREACHED, &gone);
    } else if (pool->waiter_count + pool->request_count >= POOL_MAX_REQUESTS) {
        error_set(&err, ERROR_LIMIT, "the backend has %d requests already", POOL_MAX_REQUESTS);
        leg_abort(leg, LEG_UNREACHED, &err);
    } else if (!LIST_EMPTY(&pool->spares)) {
        send_request(LIST_FIRST(&pool->spares), leg, request);
    } else {
        await_connection(pool, leg, request);
    }
    return leg;
}

void pool_close(struct pool *pool)
{
    pool->is_closed = true;
    abort_waiters(pool, &gone);
    LIST_FOREACH_REMOVABLE(connection, &pool->connections, link) {
        if (connection->stream)
            soon_schedule(&connection->step);
        else
            connection_free(connection, &gone);
    }
}

void pool_free(struct pool *pool)
{
    if (!pool)
        return;
    abort_waiters(pool, &gone);
    LIST_FOREACH_REMOVABLE(connection, &pool->connections, link)
        connection_free(connection, &gone);
    free(pool);
}
