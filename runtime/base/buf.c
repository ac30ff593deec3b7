#include "runtime/base/buf.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "runtime/base/alloc.h"

#define BUF_MIN_BYTES 256

uint8_t *buf_data(const struct buf *buf)
{
    static uint8_t nothing[1];

    return buf->memory ? buf->memory + buf->start : nothing;
}

char *buf_text(struct buf *buf)
{
    *buf_reserve(buf, 1) = '\0';
    return (char *)buf_data(buf);
}

uint8_t *buf_reserve(struct buf *buf, size_t length)
{
    assert(length < SIZE_MAX / 4 && buf->capacity < SIZE_MAX / 4);

    /* Moving no more than was consumed keeps the cost per byte constant. */
    if (buf->capacity - buf->start - buf->length < length && buf->start >= MAX(buf->length, 1)) {
        memmove(buf->memory, buf->memory + buf->start, buf->length);
        buf->start = 0;
    }
    if (!buf->memory || buf->capacity - buf->start - buf->length < length) {
        size_t needed = MAX(buf->start + buf->length + length, BUF_MIN_BYTES);

        buf->capacity = MAX(needed, buf->capacity * 2);
        buf->memory = xreallocarray(buf->memory, buf->capacity, 1);
    }
    return buf->memory + buf->start + buf->length;
}

void buf_commit(struct buf *buf, size_t length)
{
    assert(length <= buf->capacity - buf->start - buf->length);
    buf->length += length;
}

void buf_append(struct buf *buf, const void *bytes, size_t length)
{
    if (length == 0)
        return;
    memcpy(buf_reserve(buf, length), bytes, length);
    buf->length += length;
}

void buf_append_text(struct buf *buf, const char *text)
{
    buf_append(buf, text, strlen(text));
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    assert(length >= 0);

    size_t room = (size_t)length + 1;
    va_start(arguments, format);
    vsnprintf((char *)buf_reserve(buf, room), room, format, arguments);
    va_end(arguments);
    buf->length += (size_t)length;
}

void buf_consume(struct buf *buf, size_t length)
{
    assert(length <= buf->length);
    buf->length -= length;
    buf->start = buf->length ? buf->start + length : 0;
}

void buf_clear(struct buf *buf)
{
    buf_consume(buf, buf->length);
}

void buf_trim(struct buf *buf)
{
    if (buf->length == 0)
        buf_release(buf);
}

void buf_release(struct buf *buf)
{
    free(buf->memory);
    *buf = (struct buf){ 0 };
}

void buf_wipe(struct buf *buf)
{
    if (buf->memory)
        explicit_bzero(buf->memory, buf->capacity);
    buf_release(buf);
}

void buf_append_uint(struct buf *buf, uint64_t value, size_t width)
{
    uint8_t *bytes = buf_reserve(buf, width);

    for (size_t i = width; i > 0; i--, value >>= 8)
        bytes[i - 1] = (uint8_t)value;
    buf->length += width;
}

uint64_t bytes_read_uint(const uint8_t *bytes, size_t width)
{
    uint64_t value = 0;

    for (size_t i = 0; i < width; i++)
        value = value << 8 | bytes[i];
    return value;
}
