#include <poll.h>

#include "cmd/args.h"
#include "cmd/job_follow.h"
#include "cmd/job_view.h"
#include "cmd/log_reading.h"
#include "runtime/resource/job.h"

static int follow(struct log_reading *reading, json_t **view, struct error *err)
{
    while (!job_has_ended(*view))
        if (job_poll(reading->client, reading->id, INT64_MAX, view, err) < 0 ||
            log_reading_print(reading, err) < 0)
            return -1;
    /* A job that is stopped ends before its engines have said their last. */
    do {
        poll(NULL, 0, FOLLOW_POLL_MS);
        if (log_reading_print(reading, err) < 0)
            return -1;
    } while (reading->grew);
    return 0;
}

static int run(struct args *args, struct error *err)
{
    AUTO(log_reading_release)
    struct log_reading reading =
        log_reading_begin(args->client, "job", args_operand(args, 0), args_has(args, "follow"));
    AUTO(json_release) json_t *view = NULL;

    reading.task = args_text(args, "task");
    if (name_check("job id", reading.id, err) < 0 ||
        job_poll(args->client, reading.id, 0, &view, err) < 0)
        return -1;
    if (reading.task && !job_view_task(view, reading.task))
        return error_set(err, ERROR_NOT_FOUND, "job %s has no task \"%.80s\"", reading.id,
                         reading.task);

    int result = log_reading_print(&reading, err);
    if (result == 0 && reading.follows)
        result = follow(&reading, &view, err);
    if (result == 0 && reading.printer.logs.count == 0)
        return error_set(err, ERROR_NOT_FOUND,
                         "nothing of %s %s has run on this node; a log stays on the machine that "
                         "ran the engine, and a master runs none",
                         reading.task ? "task" : "job", reading.task ? reading.task : reading.id);
    return result;
}

const struct command job_logs_command = {
    .name = "job logs",
    .operands = "JOB",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Print what a job's engines logged on this node",
    .options =
        (const struct option[]){
            { "follow", NULL, "go on until the job has ended", OPTIONAL, 'f' },
            { "task", "ALIAS", "only this task's logs" },
            { NULL },
        },
    .calls_node = true,
    .run = run,
};
