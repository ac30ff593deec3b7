/* Turns an event into one line of valid UTF-8: LOG_LINE_MAX_BYTES at most, newline included. */
#pragma once

#include "runtime/base/json.h"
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

/* { time, level } and the tags of a line in either format; NULL if it is in neither. */
json_t *log_line_parse(const char *line, size_t length);
/* In any letter case. LOG_LEVEL_COUNT if it is no level. */
enum log_level log_level_parse(const char *name);
