/*
 * A bounded queue of lines, and the thread that drains it into one output. Lines that find the
 * queue full, or that the output refuses, are counted, and a warning takes their place.
 */
#pragma once

#include "runtime/log/log.h"
#include "runtime/log/log_output.h"

#define LOG_QUEUE_MAX_BYTES (1024 * 1024)
#define LOG_QUEUE_PATIENCE_MS 1000

struct log_queue;

/* Takes `output`, even on failure. `format` is for the warning. */
int log_queue_start(struct log_output *output, enum log_format format, struct log_queue **out,
                    struct error *err);
/*
 * Waits until everything is written, or until the output has taken nothing for
 * LOG_QUEUE_PATIENCE_MS; the thread then cleans up if its write ever returns. Accepts NULL.
 */
void log_queue_free(struct log_queue *queue);
DEFINE_RELEASE(log_queue)

/* Copies one line with its newline. From any thread; it never waits for the output. */
void log_queue_push(struct log_queue *queue, const void *line, size_t length);
