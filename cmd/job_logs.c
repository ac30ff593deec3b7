#include <poll.h>

#include "cmd/args.h"
#include "cmd/job_follow.h"
#include "cmd/job_view.h"
#include "cmd/log_printer.h"
#include "cmd/print.h"
#include "runtime/base/alloc.h"
#include "runtime/resource/job.h"

struct reading {
    struct client *client;
    const char *job, *task; /* `task` is NULL for all */
    bool follows;
    struct log_printer printer;
    struct printed_log *log; /* the one that is being downloaded */
    bool grew;
};

static void reading_release(struct reading *reading)
{
    log_printer_release(&reading->printer);
}

static int on_bytes(void *arg, const char *bytes, size_t length)
{
    struct reading *reading = arg;

    log_printer_add(&reading->printer, reading->log, bytes, length);
    reading->grew = true;
    return fflush(stdout) == 0 && !ferror(stdout) ? 0 : -1;
}

/* NULL if it is another task's. */
static struct printed_log *open_log(struct reading *reading, const json_t *item)
{
    const char *task = json_get_text(item, "task"), *role = json_get_text_or(item, "role", "");
    AUTO(memory_release)
    char *title = xasprintf("task %s, %s%sreplica %d", task, role, *role ? " " : "",
                            (int)json_get_int(item, "index"));

    if (reading->task && !text_equal(task, reading->task))
        return NULL;
    return log_printer_open(&reading->printer, json_get_text_or(item, "log", ""), title);
}

static int print_rest(struct reading *reading, const json_t *item, struct error *err)
{
    struct client_file sink = { .name = "to stdout", .write = on_bytes, .arg = reading };
    struct printed_log *log = reading->log = open_log(reading, item);

    if (!log || json_get_int(item, "bytes") == log->offset)
        return 0;
    if (json_get_int(item, "bytes") < log->offset) /* it was begun anew */
        log->offset = 0;
    if (client_download(reading->client, "/sotto/v1/job/log",
                        json_pack("{ss sO sI}", "job_id", reading->job, "log",
                                  json_object_get(item, "log"), "offset", (json_int_t)log->offset),
                        sink, err) < 0)
        return -1;
    if (!reading->follows)
        log_printer_finish(&reading->printer, log);
    return 0;
}

static int print_new(struct reading *reading, struct error *err)
{
    AUTO(json_release) json_t *list = NULL;

    reading->grew = false;
    if (client_call(reading->client, "/sotto/v1/job/logs",
                    json_pack("{ss}", "job_id", reading->job), &list, err) < 0)
        return -1;
    /* All are opened first, so that the first gets a header too. */
    JSON_FOREACH(item, json_object_get(list, "items"))
        open_log(reading, item);
    JSON_FOREACH(item, json_object_get(list, "items"))
        if (print_rest(reading, item, err) < 0)
            return -1;
    return 0;
}

static int follow(struct reading *reading, json_t **view, struct error *err)
{
    while (!job_has_ended(*view))
        if (job_poll(reading->client, reading->job, INT64_MAX, view, err) < 0 ||
            print_new(reading, err) < 0)
            return -1;
    /* A job that is stopped ends before its engines have said their last. */
    do {
        poll(NULL, 0, FOLLOW_POLL_MS);
        if (print_new(reading, err) < 0)
            return -1;
    } while (reading->grew);
    return 0;
}

static int run(struct args *args, struct error *err)
{
    AUTO(reading_release)
    struct reading reading = { .client = args->client,
                               .job = args_operand(args, 0),
                               .task = args_text(args, "task"),
                               .follows = args_has(args, "follow"),
                               .printer = { .to = stdout, .escapes = isatty(STDOUT_FILENO) } };
    AUTO(json_release) json_t *view = NULL;

    if (name_check("job id", reading.job, err) < 0 ||
        job_poll(args->client, reading.job, 0, &view, err) < 0)
        return -1;
    if (reading.task && !job_view_task(view, reading.task))
        return error_set(err, ERROR_NOT_FOUND, "job %s has no task \"%.80s\"", reading.job,
                         reading.task);

    int result = print_new(&reading, err);
    if (result == 0 && reading.follows)
        result = follow(&reading, &view, err);
    MAP_FOREACH(entry, &reading.printer.logs)
        log_printer_finish(&reading.printer, entry->value);
    if (result == 0 && reading.printer.logs.count == 0)
        return error_set(err, ERROR_NOT_FOUND,
                         "nothing of %s %s has run on this node; a log stays on the machine that "
                         "ran the engine, and a master runs none",
                         reading.task ? "task" : "job", reading.task ? reading.task : reading.job);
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
