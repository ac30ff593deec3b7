/* A stream of an HTTP/2 session, as a leg. The session may be freed first, which aborts the leg. */
#pragma once

#include "runtime/http/h2.h"
#include "runtime/http/leg.h"

/* A caller's leg, from inside the session's on_request. Takes the stream. */
struct leg *leg_serve_stream(struct loop *loop, struct h2_stream *stream);
/* A backend's leg. It is aborted, with ERROR_LIMIT, if the session has all the streams it may. */
struct leg *leg_open_stream(struct loop *loop, struct h2_session *session,
                            const struct http_head *request);
/* As leg_open_stream, for a leg that exists. */
void leg_attach_stream(struct leg *leg, struct h2_session *session,
                       const struct http_head *request);
