/* The connections to one backend, over HTTP/1.1 or h2c, made as requests need them. */
#pragma once

#include "runtime/http/leg.h"
#include "runtime/net/dial.h"

/* At once, and so of connections too. One more is aborted as unreached, with ERROR_LIMIT. */
#define POOL_MAX_REQUESTS 1024

struct pool_spec {
    struct loop *loop;
    bool is_h2;
    /* Calls `done` from the loop, unless what it returns is first given to `cancel_dial`. */
    void *(*dial)(void *arg, int port, dial_done_fn *done, void *done_arg);
    event_fn *cancel_dial;
    void *arg;
    int port;
};

struct pool;

struct pool *pool_new(const struct pool_spec *spec);
/* A backend's leg. `request` is borrowed until the leg is open, aborted or freed. */
struct leg *pool_open(struct pool *pool, const struct http_head *request);
/*
 * For a backend that is going or gone: the spec's callbacks are not used after this. Requests that
 * have no connection, now or later, are aborted as unreached. The others run to their end.
 */
void pool_close(struct pool *pool);
/* Cuts every connection, which aborts their legs. Accepts NULL. */
void pool_free(struct pool *pool);
