/* Turns an event into one line of valid UTF-8: LOG_LINE_MAX_BYTES at most, newline included. */
#pragma once

#include "runtime/base/buf.h"
#include "runtime/log/log.h"

struct log_event {
    int64_t wall_ms;
    enum log_level level;
    const struct log_tags *tags;
    const char *message;
};

void log_line_append(struct buf *out, enum log_format format, const struct log_event *event);
/* Appends what log_line_append made, given without its newline, unchanged; tames anything else. */
void log_line_append_relayed(struct buf *out, const char *line, size_t length);
