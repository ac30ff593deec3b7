/* Creating and updating a serving from a file. */
#include "cmd/args.h"
#include "cmd/interrupt.h"
#include "cmd/job_follow.h"
#include "cmd/print.h"
#include "cmd/serving.h"
#include "cmd/user_file.h"
#include "runtime/serving/serving.h"

static int fill_in_initiator(const struct args *args, json_t *serving, struct error *err)
{
    AUTO(json_release) json_t *status = NULL;

    if (json_object_get(serving, "initiator"))
        return 0;
    if (client_call(args->client, "/sotto/v1/status", NULL, &status, err) < 0)
        return -1;
    json_set_text(serving, "initiator", json_get_text(status, "domain"));
    return 0;
}

/* Prints each party's line if it is not the one in `told`. Fails if a party will not run it. */
static int tell(const json_t *view, json_t *told, struct error *err)
{
    JSON_FOREACH(status, json_object_get(view, "statuses")) {
        AUTO(buf_release) struct buf line = { 0 };
        enum consent consent = consent_of(status);

        serving_append_status(&line, status);
        if (generation_of(status) == generation_of(view) &&
            (consent == CONSENT_REJECTED || consent == CONSENT_UNABLE))
            return error_set(err, ERROR_FAILED, "serving %s cannot be rolled out at %s",
                             json_get_text(view, "serving_id"), buf_text(&line));
        if (!text_equal(json_get_text(told, party_key(status).text), buf_text(&line)))
            print_line(stderr, "%s", buf_text(&line));
        json_set_text(told, party_key(status).text, buf_text(&line));
    }
    return 0;
}

static int await_rollout(const struct args *args, const char *id, int64_t generation,
                         int64_t deadline_ms, struct error *err)
{
    AUTO(json_release) json_t *view = NULL;
    AUTO(json_release) json_t *told = json_object();

    do {
        if (view && !follow_goes_on(deadline_ms))
            return error_set(err, ERROR_FAILED,
                             "%s: serving %s is not rolled out yet, and goes on trying; see `sotto "
                             "serving show %s`",
                             interrupt_came() ? "interrupted" : "timed out", id, id);
        /* A lite may still have the generation before. */
        if (serving_poll(args->client, id, deadline_ms, &view, err) < 0 ||
            (generation_of(view) >= generation && tell(view, told, err) < 0))
            return -1;
    } while (generation_of(view) < generation || !json_get_bool(view, "rolled_out"));
    JSON_FOREACH(outlet, json_object_get(view, "outlets"))
        serving_print_outlet(stderr, outlet);
    if (args_has(args, "json"))
        print_json(view);
    return 0;
}

static int submit(struct args *args, bool creates, struct error *err)
{
    AUTO(user_file_release) struct user_file file = { 0 };
    AUTO(json_release) json_t *stored = NULL;
    bool waits = args_has(args, "wait");
    int64_t deadline_ms;

    if (args_has(args, "timeout") && !waits)
        return error_set(err, ERROR_INVALID, "--timeout needs --wait");
    if (follow_deadline(args, 0, &deadline_ms, err) < 0 ||
        user_file_load(&file, args_operand(args, 0), err) < 0 ||
        (creates && fill_in_initiator(args, file.body, err) < 0))
        return -1;
    interrupt_catch();
    if (client_call(args->client, creates ? "/api/v1/serving/create" : "/api/v1/serving/update",
                    json_incref(file.body), &stored, err) < 0)
        return user_file_blame(&file, err);

    const char *id = json_get_text(file.body, "serving_id");
    if (!args_has(args, "json"))
        print_line(stdout, "%s", id);
    else if (!waits)
        print_json(stored);
    if (print_flush(err) < 0)
        return error_prefix(err, "serving %s was stored", id);
    return waits ? await_rollout(args, id, generation_of(stored), deadline_ms, err) : 0;
}

static int run_create(struct args *args, struct error *err)
{
    return submit(args, true, err);
}

static int run_update(struct args *args, struct error *err)
{
    return submit(args, false, err);
}

static const struct option options[] = {
    { "wait", NULL, "exit 0 once every party runs it in full, and 1 if one will not" },
    { "timeout", "DURATION",
      "stop waiting after this long, and leave the serving as it is (never)" },
    OPTION_JSON,
    { NULL },
};

const struct command serving_create_command = {
    .name = "serving create",
    .operands = "FILE|-",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Start a long-running service at its parties, from a JSON or YAML file",
    .options = options,
    .calls_node = true,
    .run = run_create,
};

const struct command serving_update_command = {
    .name = "serving update",
    .operands = "FILE|-",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Change a serving's config, apps, replicas or resources to what a file gives",
    .options = options,
    .calls_node = true,
    .run = run_update,
};
