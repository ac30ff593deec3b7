#include "supervisor/restart.h"

#include "runtime/loop/backoff.h"

struct restart_record restart_record_after(struct restart_record record, struct child_run run)
{
    bool steady = run.became_ready && run.lived_ms >= RESTART_STEADY_RUN_MS;
    unsigned short_runs = steady ? 0 : record.short_runs + 1;
    bool healthy = run.became_ready && run.lived_ms >= RESTART_HEALTHY_RUN_MS &&
                   short_runs <= RESTART_MAX_SHORT_RUNS;

    return (struct restart_record){ healthy ? 0 : record.crashes + 1, short_runs };
}

int64_t restart_delay_ms(struct restart_record record)
{
    if (record.crashes == 0)
        return 0;
    return backoff_ms(record.crashes - 1, RESTART_FIRST_DELAY_MS, RESTART_MAX_DELAY_MS);
}
