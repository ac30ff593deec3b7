/*
 * The process's log: one whole line per event, from any thread. Writing never blocks; each
 * destination has a bounded queue and a thread that drains it. Text is escaped on the way in, so
 * nothing that a peer says can forge a line. Never pass a key, a token or a data row.
 *
 * A file that logs defines LOG_MODULE, then writes
 *
 *     log_info(TAGS(.job = id, .peer = domain), "reserved %d replicas", count);
 */
#pragma once

#include <stdint.h>

#include "runtime/base/error.h"

#define LOG_LINE_MAX_BYTES 8192

enum log_level {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARN,
    LOG_LEVEL_ERROR,
    LOG_LEVEL_COUNT
};

enum log_format {
    LOG_FORMAT_TEXT,
    LOG_FORMAT_JSON,
    LOG_FORMAT_COUNT
};

struct log_tags {
    const char *module;
    const char *job, *task, *peer; /* NULL where they do not apply */
};

struct log_options {
    enum log_level level;
    enum log_format format;
    int fd;           /* borrowed; usually stdout; -1 for none */
    const char *path; /* also write to this file; NULL for none */
    int64_t file_max_bytes;
    int file_count; /* the current file and the rotated ones, PATH.1 being the newest of those */
};

/* Before this, and after log_close, events are dropped. */
int log_open(const struct log_options *options, struct error *err);
/* Writes out what is queued. It gives up on a destination that takes nothing for a second. */
void log_close(void);
void log_set_level(enum log_level level);

void log_write(enum log_level level, const struct log_tags *tags, const char *format, ...)
    PRINTF(3, 4);
/* Adds one line, without its newline, that our own child's log has already formatted. */
void log_relay(const char *line, size_t length);

#define TAGS(...) (&(struct log_tags){ .module = LOG_MODULE, __VA_ARGS__ })
#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warn(...) log_write(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)
