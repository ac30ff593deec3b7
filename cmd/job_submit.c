#include "cmd/args.h"
#include "cmd/interrupt.h"
#include "cmd/job_follow.h"
#include "cmd/print.h"
#include "cmd/user_file.h"
#include "runtime/base/alloc.h"
#include "runtime/base/secret.h"
#include "runtime/base/text.h"

#define JOB_ID_RANDOM_BYTES 5

static int fill_in(const struct args *args, json_t *job, struct error *err)
{
    AUTO(memory_release)
    char *random_id = xasprintf("job-%s", hex_random(JOB_ID_RANDOM_BYTES).text);
    AUTO(json_release) json_t *status = NULL;

    if (args_has(args, "job-id") || !json_object_get(job, "job_id"))
        json_set_text(job, "job_id", args_text_or(args, "job-id", random_id));
    if (json_object_get(job, "initiator"))
        return 0;
    if (client_call(args->client, "/sotto/v1/status", NULL, &status, err) < 0)
        return -1;
    json_set_text(job, "initiator", json_get_text(status, "domain"));
    return 0;
}

static int await_end(const struct args *args, const char *id, int64_t deadline_ms,
                     struct error *err)
{
    AUTO(json_release) json_t *view = NULL;

    if (job_follow(args, id, deadline_ms, NULL, &view, err) < 0)
        return -1;
    if (args_has(args, "json"))
        print_json(view);
    return job_check_success(view, err);
}

static int run(struct args *args, struct error *err)
{
    AUTO(user_file_release) struct user_file file = { 0 };
    AUTO(json_release) json_t *created = NULL;
    bool waits = args_has(args, "wait");
    int64_t deadline_ms;

    if (args_has(args, "timeout") && !waits)
        return error_set(err, ERROR_INVALID, "--timeout needs --wait");
    if ((args_has(args, "job-id") && name_check("--job-id", args_text(args, "job-id"), err) < 0) ||
        follow_deadline(args, 0, &deadline_ms, err) < 0 ||
        user_file_load(&file, args_operand(args, 0), err) < 0 || fill_in(args, file.body, err) < 0)
        return -1;

    /* From here on the job may exist, and its id must not be lost. */
    interrupt_catch();
    if (client_call(args->client, "/api/v1/job/create", json_incref(file.body), &created, err) < 0)
        return user_file_blame(&file, err);
    print_warnings(created);

    const char *id = json_get_text(file.body, "job_id");
    if (!args_has(args, "json"))
        print_line(stdout, "%s", id);
    else if (!waits)
        print_json(created);
    if (print_flush(err) < 0)
        return error_prefix(err, "job %s was submitted", id);
    return waits ? await_end(args, id, deadline_ms, err) : 0;
}

const struct command job_submit_command = {
    .name = "job submit",
    .operands = "FILE|-",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Submit a job from a JSON or YAML file, and print its id",
    .options =
        (const struct option[]){
            { "wait", NULL, "follow the job to its end, and exit 0 only if it succeeds" },
            { "timeout", "DURATION",
              "stop waiting after this long, and leave the job open (never)" },
            { "job-id", "ID", "the job's id (the file's, or else job- and a random part)" },
            OPTION_JSON,
            { NULL },
        },
    .calls_node = true,
    .run = run,
};
