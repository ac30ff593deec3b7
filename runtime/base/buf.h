/*
 * A growing queue of bytes: append at the end, consume from the front. A zeroed struct is empty.
 * It has no ceiling of its own; whoever lets input grow one states the limit.
 */
#pragma once

#include <stdint.h>

#include "runtime/base/scope.h"

struct buf {
    uint8_t *memory;
    size_t capacity;
    size_t start;
    size_t length; /* bytes held; may be read directly */
};

/* The first byte held. Never NULL. Valid until the buffer next changes. */
uint8_t *buf_data(const struct buf *buf);
/* The bytes held, followed by a NUL that is not counted. */
char *buf_text(struct buf *buf);

void buf_append(struct buf *buf, const void *bytes, size_t length);
void buf_append_text(struct buf *buf, const char *text);
void buf_printf(struct buf *buf, const char *format, ...) PRINTF(2, 3);

/* Room for `length` more bytes; buf_commit then says how many were written there. */
uint8_t *buf_reserve(struct buf *buf, size_t length);
void buf_commit(struct buf *buf, size_t length);

void buf_consume(struct buf *buf, size_t length);
/* Empties the buffer and keeps its memory. */
void buf_clear(struct buf *buf);
/* Gives the memory back if the buffer is empty. */
void buf_trim(struct buf *buf);
/* Frees the memory and leaves the buffer empty. */
void buf_release(struct buf *buf);
/* As buf_release, for a buffer that held a secret. */
void buf_wipe(struct buf *buf);

/* Big-endian integers of 1 to 8 bytes, as every Sotto wire format has them. */
void buf_append_uint(struct buf *buf, uint64_t value, size_t width);
uint64_t bytes_read_uint(const uint8_t *bytes, size_t width);
