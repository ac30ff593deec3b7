/* Takes one engine's reports of progress, in the form that Kuscia's reporter does. */
#pragma once

#include "runtime/base/json.h"
#include "runtime/http/leg.h"

#define REPORT_MAX_BYTES (16 * 1024)
#define REPORTS_ARRIVING_MAX 16

struct reporter {
    const char *task_id; /* NULL for a serving */
    void (*on_progress)(void *arg, double progress);
    void *arg;
    LIST_HEAD(, report) arriving;
    size_t arriving_count;
};

/* Takes the leg. */
void reporter_serve(struct reporter *reporter, struct leg *leg);
/* Drops the reports that are still arriving. */
void reporter_release(struct reporter *reporter);
