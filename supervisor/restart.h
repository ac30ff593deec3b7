/* How long to wait before starting a child again. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define RESTART_FIRST_DELAY_MS 50
#define RESTART_MAX_DELAY_MS 5000
/* A child that became ready and lived this long had a healthy run, ... */
#define RESTART_HEALTHY_RUN_MS 1000
/* ... unless more than RESTART_MAX_SHORT_RUNS in a row have ended before this. */
#define RESTART_STEADY_RUN_MS 60000
#define RESTART_MAX_SHORT_RUNS 12

/* A child that could not be started had a run of all zeroes. */
struct child_run {
    bool became_ready;
    int64_t lived_ms;
};

/* Zeroed before the first run. Both count runs in a row. */
struct restart_record {
    unsigned crashes, short_runs;
};

/* The whole policy, as a pure function. */
struct restart_record restart_record_after(struct restart_record record, struct child_run run);
/* 0 after a healthy run; otherwise it grows with each crash, up to the cap, and is jittered. */
int64_t restart_delay_ms(struct restart_record record);
