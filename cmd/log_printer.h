/* Prints several growing logs to one stream, by whole lines and under headers as tail has them. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "runtime/base/buf.h"
#include "runtime/base/map.h"

/* More than this with no line end is printed as it stands. */
#define LOG_PENDING_MAX_BYTES (64 * 1024)

struct printed_log {
    char *title;
    int64_t offset;     /* how many of its bytes have come */
    struct buf pending; /* the start of a line */
};

/* Start with { .to = STREAM }. */
struct log_printer {
    FILE *to;
    bool escapes; /* for a terminal: an engine may print what a partner sent it */
    struct map logs;
    const struct printed_log *current;
    bool line_open;
};

/* Finds a log, or adds it. There are headers once there are two. */
struct printed_log *log_printer_open(struct log_printer *printer, const char *id,
                                     const char *title);
void log_printer_add(struct log_printer *printer, struct printed_log *log, const char *bytes,
                     size_t length);
/* Prints the last line of a log, if it has no end. */
void log_printer_finish(struct log_printer *printer, struct printed_log *log);
void log_printer_release(struct log_printer *printer);
