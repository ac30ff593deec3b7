#include "cmd/args.h"
#include "cmd/interrupt.h"
#include "cmd/job_follow.h"
#include "cmd/job_news.h"
#include "cmd/print.h"
#include "runtime/base/alloc.h"
#include "runtime/base/clock.h"
#include "runtime/base/text.h"

/* The job that has been quiet longest is forgotten, which at worst repeats a line. */
#define REMEMBERED_JOBS_MAX 10000

static int tell(const struct args *args, const json_t *item, struct error *err)
{
    if (args_has(args, "json"))
        print_json_line(item);
    else
        print_line(stdout, "%s  %s  %s", timestamp_ms(json_get_int(item, "time_ms")).text,
                   json_get_text(item, "job_id"), json_get_text(item, "text"));
    return print_flush(err);
}

static int watch_one(const struct args *args, const char *id, int64_t deadline_ms,
                     struct error *err)
{
    AUTO(json_release) json_t *view = NULL;

    if (name_check("job id", id, err) < 0 ||
        job_follow(args, id, deadline_ms, tell, &view, err) < 0)
        return -1;
    return job_check_success(view, err);
}

/* Notes the job's state in `states`, and says whether it differs from the one noted before. */
static bool note_state(json_t *states, const json_t *job)
{
    const char *id = json_get_text_or(job, "job_id", "");
    json_t *state = json_object();

    json_copy_fields(state, job, (const char *[]){ "state", "attempt", "deleted", NULL });

    bool is_new = !json_equal(state, json_object_get(states, id));
    json_object_del(states, id);
    json_object_set_new(states, id, state);
    if (json_object_size(states) > REMEMBERED_JOBS_MAX)
        json_object_del(states, json_object_iter_key(json_object_iter(states)));
    return is_new;
}

static int watch_all(const struct args *args, int64_t deadline_ms, struct error *err)
{
    AUTO(json_release) json_t *states = json_object();
    json_int_t revision = 0;

    do {
        AUTO(json_release) json_t *changes = NULL;

        if (client_call(args->client, "/sotto/v1/job/changes",
                        json_pack("{sI sI}", "after_revision", revision, "wait_ms",
                                  (json_int_t)follow_wait_ms(deadline_ms)),
                        &changes, err) < 0)
            return -1;
        if (json_get_bool(changes, "missed"))
            print_line(stderr,
                       "Some changes were missed; `sotto job ls` shows where the jobs are.");
        JSON_FOREACH(job, json_object_get(changes, "items")) {
            AUTO(json_release) json_t *item = job_news_of_state(job, clock_wall_ms());

            if (note_state(states, job) && tell(args, item, err) < 0)
                return -1;
        }
        revision = json_get_int(changes, "revision");
    } while (follow_goes_on(deadline_ms));
    return 0;
}

static int run(struct args *args, struct error *err)
{
    const char *id = args_operand(args, 0);
    int64_t deadline_ms;

    if (follow_deadline(args, 0, &deadline_ms, err) < 0)
        return -1;
    interrupt_catch();
    return id ? watch_one(args, id, deadline_ms, err) : watch_all(args, deadline_ms, err);
}

const struct command job_watch_command = {
    .name = "job watch",
    .operands = "[JOB]",
    .max_operands = 1,
    .summary = "Print each change of one job until it ends, or of every job's state",
    .options =
        (const struct option[]){
            { "timeout", "DURATION", "stop watching after this long (never)" },
            { "json", NULL, "print each change as a line of JSON" },
            { NULL },
        },
    .calls_node = true,
    .run = run,
};
