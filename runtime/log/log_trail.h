/* Reads the log's lines from its oldest file to its newest, while the node goes on rotating them.
 */
#pragma once

#include <stdbool.h>

#include "runtime/base/buf.h"
#include "runtime/base/error.h"

struct log_trail {
    const char *path;
    int64_t since_ms; /* a file that was last written before this is passed over */
    bool has_gap;     /* set when a file may have been removed before it was read */

    int fd, next_fd;
    int64_t offset;
    struct buf bytes; /* from `offset` on */
};
#define LOG_TRAIL_INIT(log_path, since) ((struct log_trail){ log_path, since, false, -1, -1 })

/*
 * 1 with a line, which has no newline and is valid until the next call; 0 if there is none yet.
 * ERROR_NOT_FOUND says that there is no file at all.
 */
int log_trail_next(struct log_trail *trail, const char **out_line, size_t *out_length,
                   struct error *err);
void log_trail_release(struct log_trail *trail);
