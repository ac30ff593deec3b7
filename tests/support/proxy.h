/* A proxy on loopback, made of a front, bridges and a pool, and ways to be at either end of it. */
#pragma once

#include "runtime/http/bridge.h"
#include "runtime/http/front.h"
#include "tests/support/test.h"

#define PROXY_MAX_PARTIES (FRONT_MAX_STREAMS + 128)

/* One end of a request, with all that its leg has told it. */
struct party {
    struct leg *leg;
    struct http_head answer;
    int interim_status;
    struct buf body;
    struct http_fields trailers;
    struct error err;
    bool has_ended, is_aborted;
};

struct proxy {
    struct loop *loop;
    int fd, port;
    struct front *front;
    struct pool *pool;
    struct crossing *crossings[PROXY_MAX_PARTIES];
    size_t requests, finished, failed, unserved; /* an unserved one is answered 503 */
    size_t dials;
    char tunnel[HTTP_AUTHORITY_MAX_BYTES]; /* of the last request */

    int backend_fd, backend_port;
    struct front *backend; /* after proxy_serve; without it, the test accepts by itself */
    struct party served[PROXY_MAX_PARTIES], asking[PROXY_MAX_PARTIES];
    size_t served_count, asked_count;
    struct pool *client;
    int sockets[PROXY_MAX_PARTIES];
    size_t socket_count;
};

/* It grants a CONNECT to any host but "forbidden:80", and adds the field "x-source: proxy". */
struct proxy *proxy_new(bool client_is_h2, bool backend_is_h2);
void proxy_free(struct proxy *proxy);
void proxy_serve(struct proxy *proxy);

/* Sends a request's head, for "example.svc", and waits until the leg is open or aborted. */
struct party *proxy_ask(struct proxy *proxy, const char *method, struct http_head *request);
/* Waits for the backend's request of that number. */
struct party *proxy_served(struct proxy *proxy, size_t index);
void party_write_pattern(struct party *party, size_t offset, size_t length);

/* Plain sockets, which proxy_free closes: a caller's, and the backend's next. */
int proxy_connect(struct proxy *proxy);
int proxy_accept(struct proxy *proxy);
void proxy_close_socket(struct proxy *proxy, int fd);
void proxy_send(struct proxy *proxy, int fd, const char *text);
/* The next bytes must be exactly these. */
void proxy_expect(struct proxy *proxy, int fd, const char *text);
/* Appends all up to the end. False if that was a reset. */
bool proxy_read_rest(struct proxy *proxy, int fd, struct buf *out);
/* The other side closes, with nothing more said. */
void proxy_expect_close(struct proxy *proxy, int fd);
/* Gives the loop turns enough for whatever is on its way through loopback. */
void proxy_settle(struct proxy *proxy);

/* On a free port of 127.0.0.1. */
int loopback_listen(int *out_port);
/* Not blocking, once connected. -1 if nothing listens. */
int loopback_connect(int port);
