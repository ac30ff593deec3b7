/* Reads one HTTP/1 message after another, refusing whatever two parsers could read in two ways. */
#pragma once

#include <llhttp.h>

#include "runtime/http/head.h"

typedef void h1_body_fn(void *arg, const uint8_t *bytes, size_t length);

/* It must not move. */
struct h1_reader {
    /* These four are set by H1_HEAD, and the trailers by H1_END. Either may be moved out. */
    struct http_head *head;
    bool is_old;      /* HTTP/1.0 */
    bool keeps_alive; /* the sender lets another message follow */
    bool ends_at_close;
    struct http_fields trailers;
    /* The owner's to set: the request was HEAD, so that its answer has no body. */
    bool answers_head;

    llhttp_t parser;
    h1_body_fn *on_body;
    void *arg;
    enum h1_part {
        H1_IN_HEAD,
        H1_IN_BODY,
        H1_AT_END
    } part;
    struct buf target, field;
    size_t name_length;
    bool has_host;
    const char *unchecked; /* the input that is neither checked as framing nor known to be body */
    size_t framing_bytes;  /* since the last byte of a body */
    char previous;
    bool follows_chunk;
    struct error *err;
};

enum h1_progress {
    H1_BAD = -1, /* ERROR_INVALID, ERROR_LIMIT, or ERROR_REFUSED for what we do not implement */
    H1_MORE,     /* the input is used up */
    H1_HEAD,
    H1_END /* follows every head, interim ones too; the next message may then be read */
};

void h1_reader_init(struct h1_reader *reader, llhttp_type_t type, h1_body_fn *body_fn, void *arg);
void h1_reader_release(struct h1_reader *reader);
/* Consumes input up to the next thing to report, and calls `body_fn` on the way. */
enum h1_progress h1_read(struct h1_reader *reader, struct buf *input, struct error *err);
