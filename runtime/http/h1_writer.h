/* Writes one HTTP/1.1 message, whose framing is ours alone and holds whatever it is given. */
#pragma once

#include "runtime/http/head.h"

struct h1_writer {
    enum h1_framing {
        H1_BY_LENGTH,
        H1_BY_CHUNKS,
        H1_BY_CLOSE
    } framing;
    uint64_t left; /* by length */
    bool is_whole; /* the reader has been given all that it expects */
    bool is_wrong; /* the body did not have its stated length, so the connection must be cut */
};

void h1_write_request(struct h1_writer *writer, struct buf *out, const struct http_head *request);
/*
 * For a caller that may speak HTTP/1.0. `keep_alive` is cleared if the answer must end with the
 * connection. An interim head changes neither that nor the writer.
 */
void h1_write_answer(struct h1_writer *writer, struct buf *out, const struct http_head *answer,
                     bool is_old, bool *keep_alive);
void h1_write_body(struct h1_writer *writer, struct buf *out, const void *bytes, size_t length);
/* `trailers` may be NULL, and are dropped unless the body is in chunks. */
void h1_write_end(struct h1_writer *writer, struct buf *out, const struct http_fields *trailers);

/* A whole answer with a line of text, after which the connection must close. */
void h1_write_refusal(struct buf *out, int status, const char *text);
