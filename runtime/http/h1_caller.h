/* Serves a caller's HTTP/1 requests on a stream, one at a time, each as a leg. */
#pragma once

#include "runtime/http/leg.h"
#include "runtime/net/stream.h"

/* All of it is borrowed. */
struct h1_caller_spec {
    struct loop *loop;
    struct stream *stream;
    struct soon *step; /* scheduled when h1_caller_step has something to do */
    void (*on_request)(void *arg, struct leg *leg);
    /* The status for a CONNECT. */
    int (*on_connect)(void *arg, const struct http_head *request);
    void *arg;
};

enum h1_verdict {
    H1_GO_ON,
    H1_TUNNEL, /* a CONNECT was granted: the rest of the stream is not ours */
    H1_FINISH, /* close once the output has been sent */
    H1_CUT     /* close now, so that the caller sees a failure */
};

struct h1_caller;

struct h1_caller *h1_caller_new(const struct h1_caller_spec *spec);
/* Aborts its leg. Accepts NULL. */
void h1_caller_free(struct h1_caller *caller, const struct error *why);
/* Call it also when the stream has input, and when it has drained. */
enum h1_verdict h1_caller_step(struct h1_caller *caller);
/* The request that it has now is its last. */
void h1_caller_close(struct h1_caller *caller);
/* Whether it has a request whose answer has not been written in full. */
bool h1_caller_is_busy(const struct h1_caller *caller);
/* Whether an orderly close would make the half of an answer look whole. */
bool h1_caller_needs_reset(const struct h1_caller *caller);
