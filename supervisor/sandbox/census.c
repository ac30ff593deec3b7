#include "supervisor/sandbox/census.h"

#include <inttypes.h>
#include <sys/timerfd.h>

#include "runtime/base/clock.h"
#include "runtime/base/quantity.h"
#include "supervisor/sandbox/kin.h"

#define MIB (INT64_C(1) << 20)
#define SHORTEST_PAUSE_MS 50
#define LONGEST_PAUSE_MS 500
/* About as fast as one core can touch new memory. */
#define GROWTH_BYTES_PER_MS (2 * MIB)
/* A pause is at least this many times as long as the count before it, up to the longest. */
#define PAUSE_PER_WORK 10

struct count {
    bool exact;           /* which is slow: a page that several processes share then counts once */
    int64_t most_threads; /* past which it stops, since a pod may fork faster than we count */
    int64_t threads, bytes;
};

int out_of_memory(int64_t limit_bytes, int64_t peak_bytes, struct error *err)
{
    return error_set(err, ERROR_LIMIT, "ran out of memory: the limit is %s, and the peak was %s",
                     quantity_format_bytes(limit_bytes).text,
                     quantity_format_bytes((peak_bytes + MIB - 1) / MIB * MIB).text);
}

/* Pages of files are left out, since the kernel can take them back. */
static int64_t kib_used_by(pid_t thread, bool exact)
{
    static const char *const shares[] = { "Pss_Anon:", "Pss_Shmem:", "SwapPss:", NULL };
    static const char *const wholes[] = { "RssAnon:", "RssShmem:", "VmSwap:", NULL };
    int64_t kib = exact ? kin_sum(thread, "smaps_rollup", shares) : -1;

    return kib >= 0 ? kib : kin_sum(thread, "status", wholes);
}

/* A thread that has ended, even the first, shows no memory. */
static bool count_process(void *arg, pid_t process UNUSED, const pid_t *threads,
                          size_t thread_count)
{
    struct count *count = arg;
    int64_t kib = -1;

    for (size_t i = 0; i < thread_count && kib < 0; i++)
        kib = kib_used_by(threads[i], count->exact);
    count->bytes += MAX(kib, 0) * 1024;
    count->threads += (int64_t)thread_count;
    return !count->most_threads || count->threads <= count->most_threads;
}

static int pause_for(int timer_fd, const struct budget_limits *limits, int64_t used_bytes,
                     int64_t work_ms)
{
    int64_t ms = limits->memory_bytes ? (limits->memory_bytes - used_bytes) / GROWTH_BYTES_PER_MS
                                      : LONGEST_PAUSE_MS;

    ms = MAX(ms, MAX(SHORTEST_PAUSE_MS, work_ms * PAUSE_PER_WORK));

    struct itimerspec once = { .it_value = clock_timespec(MIN(ms, LONGEST_PAUSE_MS)) };
    return timerfd_settime(timer_fd, 0, &once, NULL);
}

int census_start(const struct budget_limits *limits, struct error *err)
{
    AUTO(fd_release) int timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);

    if (timer_fd < 0 || pause_for(timer_fd, limits, 0, 0) < 0)
        return error_errno(err, "make a timer");
    return fd_move(&timer_fd);
}

int census_take(int timer_fd, const struct budget_limits *limits, struct error *err)
{
    int64_t started_ms = clock_monotonic_ms(), limit = limits->memory_bytes;
    struct count count = { .most_threads = limits->processes };
    uint64_t expirations;

    if (read(timer_fd, &expirations, sizeof expirations) < 0)
        return 0;
    if (kin_visit(count_process, &count, err) < 0)
        return -1;
    if (limits->processes && count.threads > limits->processes)
        return error_set(err, ERROR_REFUSED,
                         "had too many processes and threads: sandbox.maxProcesses is %" PRId64,
                         limits->processes);
    if (limit && count.bytes > limit) {
        count = (struct count){ .exact = true, .most_threads = limits->processes };
        if (kin_visit(count_process, &count, err) < 0)
            return -1;
        if (count.bytes > limit)
            return out_of_memory(limit, count.bytes, err);
    }
    if (pause_for(timer_fd, limits, count.bytes, clock_monotonic_ms() - started_ms) < 0)
        return error_errno(err, "set a timer");
    return 0;
}
