#include "runtime/base/clock.h"

#include <stdio.h>

static int64_t read_ms(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * SECOND_MS + now.tv_nsec / 1000000;
}

int64_t clock_wall_ms(void)
{
    return read_ms(CLOCK_REALTIME);
}

int64_t clock_monotonic_ms(void)
{
    return read_ms(CLOCK_MONOTONIC);
}

struct timespec clock_timespec(int64_t ms)
{
    return (struct timespec){ .tv_sec = ms / SECOND_MS, .tv_nsec = ms % SECOND_MS * 1000000 };
}

static struct timestamp format_utc(int64_t wall_ms, const char *fraction)
{
    struct timestamp stamp;
    time_t seconds = wall_ms / SECOND_MS;
    struct tm parts = { 0 };

    gmtime_r(&seconds, &parts);
    size_t used = strftime(stamp.text, sizeof stamp.text, "%Y-%m-%dT%H:%M:%S", &parts);
    snprintf(stamp.text + used, sizeof stamp.text - used, "%sZ", fraction);
    return stamp;
}

struct timestamp timestamp_ms(int64_t wall_ms)
{
    char fraction[8];

    snprintf(fraction, sizeof fraction, ".%03d", (int)(wall_ms % SECOND_MS));
    return format_utc(wall_ms, fraction);
}

struct timestamp timestamp_seconds(int64_t wall_ms)
{
    return format_utc(wall_ms, "");
}
