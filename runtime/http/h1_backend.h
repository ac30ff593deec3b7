/* Sends HTTP/1.1 requests to a backend on a stream, one at a time, each for a leg. */
#pragma once

#include "runtime/http/leg.h"
#include "runtime/net/stream.h"

struct h1_backend;

/* Borrows the stream, on `fd`, and `step`, which it schedules when a step is due. */
struct h1_backend *h1_backend_new(struct stream *stream, int fd, struct soon *step);
/* Aborts its leg. Accepts NULL. */
void h1_backend_free(struct h1_backend *backend, const struct error *why);
bool h1_backend_is_busy(const struct h1_backend *backend);
/* Opens the leg. The connection must not be busy. */
void h1_backend_send(struct h1_backend *backend, struct leg *leg, const struct http_head *request);
/* Call it also when the stream has input, and when it has drained. Fails once it must be closed. */
int h1_backend_step(struct h1_backend *backend, struct error *err);
/* The stream's input has ended, in good order. It must be closed next. */
void h1_backend_end(struct h1_backend *backend);
