/* Prints what is new in the logs of a job's or a serving's replicas. */
#pragma once

#include "cmd/client.h"
#include "cmd/log_printer.h"

struct log_reading {
    struct client *client;
    const char *subject;   /* "job" or "serving" */
    const char *id, *task; /* `task` is NULL for all */
    bool follows;
    struct log_printer printer;
    struct printed_log *log; /* the one that is being downloaded */
    bool grew;               /* in the last log_reading_print */
};

/* To stdout. Borrows its arguments. */
struct log_reading log_reading_begin(struct client *client, const char *subject, const char *id,
                                     bool follows);
int log_reading_print(struct log_reading *reading, struct error *err);
/* Prints the last lines, which have no end. */
void log_reading_release(struct log_reading *reading);
