/* The node's own log. It reads the files, so it works while the node is down or restarting. */
#include <poll.h>
#include <string.h>

#include "cmd/args.h"
#include "cmd/denial.h"
#include "cmd/interrupt.h"
#include "cmd/job_follow.h"
#include "cmd/owner.h"
#include "cmd/print.h"
#include "runtime/base/clock.h"
#include "runtime/base/text.h"
#include "runtime/log/log_line.h"
#include "runtime/log/log_trail.h"

#define REST_MS 100
#define TAIL_MAX_LINES 100000

static const char *const tags[] = { "module", "job", "task", "peer" };

struct reading {
    const json_t *options;
    struct timestamp since;
    enum log_level level;
    bool filters;
    int64_t tail; /* -1 to print every line as it is read */
    struct buf kept;
    int64_t match_count;
};

static bool matches(const struct reading *reading, const char *line, size_t length)
{
    AUTO(json_release) json_t *head = log_line_parse(line, length);

    if (!head || strcmp(json_get_text(head, "time"), reading->since.text) < 0 ||
        log_level_parse(json_get_text(head, "level")) < reading->level)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(tags); i++) {
        const json_t *wanted = json_object_get(reading->options, tags[i]);

        if (wanted && !json_has_text(wanted, json_get_text(head, tags[i])))
            return false;
    }
    return true;
}

static int print_kept(struct reading *reading, struct error *err)
{
    fwrite(buf_data(&reading->kept), 1, reading->kept.length, stdout);
    buf_clear(&reading->kept);
    return ferror(stdout) ? print_flush(err) : 0;
}

static int print_available(struct reading *reading, struct log_trail *trail, struct error *err)
{
    struct buf *kept = &reading->kept;
    const char *line;
    size_t length;
    int result = 0;

    while (!interrupt_came() && (result = log_trail_next(trail, &line, &length, err)) > 0) {
        if (trail->has_gap)
            print_line(stderr, "A file was removed while it was read; lines may be missing here.");
        trail->has_gap = false;
        if (reading->filters && !matches(reading, line, length))
            continue;
        reading->match_count++;
        log_line_append_relayed(kept, line, length);
        if (reading->tail < 0 && print_kept(reading, err) < 0)
            return -1;
        if (reading->tail >= 0 && reading->match_count > reading->tail)
            buf_consume(kept, strcspn(buf_text(kept), "\n") + 1);
    }
    reading->tail = -1;
    return result < 0 || print_kept(reading, err) < 0 ? -1 : print_flush(err);
}

static int read_options(const struct args *args, struct reading *reading, int64_t *since_ms,
                        struct error *err)
{
    const char *since = args_text(args, "since"), *level = args_text_or(args, "level", "debug");

    *reading = (struct reading){ args->options, .level = log_level_parse(level), .tail = -1 };
    if (reading->level == LOG_LEVEL_COUNT)
        return error_set(err, ERROR_INVALID, "--level \"%.40s\" is not debug, info, warn or error",
                         level);
    if (args_has(args, "tail") &&
        text_parse_int(args_text(args, "tail"), 0, TAIL_MAX_LINES, &reading->tail, err) < 0)
        return error_prefix(err, "--tail");
    if (since && text_parse_duration(since, since_ms, err) == 0)
        *since_ms = MAX(clock_wall_ms() - *since_ms, 0);
    else if (since && !timestamp_parse(since, since_ms))
        return error_set(err, ERROR_INVALID,
                         "--since \"%.80s\" is not like 15m, 2030-01-31 or 2030-01-31T18:00:00Z",
                         since);
    reading->since = timestamp_ms(*since_ms);
    reading->filters = since || args_has(args, "level");
    for (size_t i = 0; i < ARRAY_SIZE(tags); i++)
        reading->filters |= args_has(args, tags[i]);
    return 0;
}

static int run(struct args *args, struct error *err)
{
    int64_t since_ms = 0, deadline_ms;
    AUTO(visit_end) struct visit visit = { 0 };
    struct reading reading;
    int result;

    if (read_options(args, &reading, &since_ms, err) < 0 ||
        follow_deadline(args, 0, &deadline_ms, err) < 0 ||
        paths_find(args_text(args, "root"), &args->paths, err) < 0)
        return -1;
    if (denial_applies(args->paths.log, R_OK))
        return denial_explain(&args->paths, err);
    if (owner_visit(&args->paths, &visit, err) < 0)
        return -1;

    AUTO(log_trail_release) struct log_trail trail = LOG_TRAIL_INIT(args->paths.log, since_ms);
    interrupt_catch();
    /* With no events asked for, poll still tells of a pipe whose reader has gone. */
    do
        result = print_available(&reading, &trail, err);
    while (result == 0 && args_has(args, "follow") && follow_goes_on(deadline_ms) &&
           poll(&(struct pollfd){ STDOUT_FILENO }, 1, REST_MS) <= 0);
    buf_release(&reading.kept);
    if (result == 0 && reading.filters && reading.match_count == 0)
        print_line(stderr, "No line matches.");
    return result;
}

const struct command logs_command = {
    .name = "logs",
    .summary = "Print the node's log, oldest line first",
    .options =
        (const struct option[]){
            { "follow", NULL, "go on printing new lines", .letter = 'f' },
            { "tail", "N", "begin with only the last N lines that match", .letter = 'n' },
            { "since", "TIME", "from a time in UTC, or from this long ago, as in 15m" },
            { "level", "LEVEL", "at least debug, info, warn or error" },
            { "module", "NAME", "of this module", REPEATS },
            { "job", "JOB", "about this job", REPEATS },
            { "task", "ALIAS", "about this task", REPEATS },
            { "peer", "DOMAIN", "about this peer", REPEATS },
            { "timeout", "DURATION", "stop following after this long (never)" },
            { NULL },
        },
    .run = run,
};
