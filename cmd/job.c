#include "runtime/resource/job.h"
#include "cmd/args.h"
#include "cmd/job_view.h"
#include "cmd/print.h"
#include "runtime/base/clock.h"

static int run_ls(struct args *args, struct error *err)
{
    static const struct column columns[] = {
        { "JOB", "job_id" },         { "STATE", "state" },     { "INITIATOR", "initiator" },
        { "CREATED", "created_ms" }, { "PARTIES", "parties" }, { NULL }
    };
    AUTO(json_release) json_t *jobs = NULL;

    if (client_list(args->client, "/sotto/v1/job/list", NULL, &jobs, err) < 0)
        return -1;
    print_items(args, jobs, columns, "No jobs yet.");
    return 0;
}

const struct command job_ls_command = {
    .name = "job ls",
    .summary = "List the jobs, our own and our peers'",
    .options = (const struct option[]){ OPTION_JSON, { NULL } },
    .calls_node = true,
    .run = run_ls,
};

/* Calls a route about the job that the operand names. Takes `params`. */
static int call_for_job(const struct args *args, const char *path, json_t *params, json_t **out,
                        struct error *err)
{
    if (name_check("job id", args_operand(args, 0), err) < 0) {
        json_decref(params);
        return -1;
    }
    json_set_text(params, "job_id", args_operand(args, 0));
    json_set_text(params, "reason", args_text(args, "reason"));
    return client_call(args->client, path, params, out, err);
}

static void print_party(const json_t *party)
{
    const char *domain = json_get_text(party, "domain_id");

    JSON_FOREACH(input, json_object_get(party, "inputs")) {
        AUTO(buf_release) struct buf columns = { 0 };

        json_append_joined(&columns, json_object_get(input, "columns"));
        print_line(stdout, "  %s reads %s (%s)", domain, json_get_text(input, "table"),
                   columns.length ? buf_text(&columns) : "all columns");
    }
    JSON_FOREACH(output, json_object_get(party, "outputs"))
        print_line(stdout, "  %s gets the result, as %s", domain, json_get_text(output, "table"));
}

static void print_task(const json_t *task, const json_t *status)
{
    json_t *progress = json_object_get(status, "progress"), *value;
    const char *name;

    print_line(stdout, "%-12s %s, app %s: %s", "Task", json_get_text(task, "alias"),
               json_get_text(task, "app_image"), json_get_text(status, "phase"));
    JSON_FOREACH(party, json_object_get(task, "parties"))
        print_party(party);
    print_line(stdout, "  config: %s", json_get_text(task, "task_input_config"));
    if (progress)
        print_line(stdout, "  here: %d%%, %s", (int)json_get_int(progress, "percent"),
                   json_get_text_or(progress, "step", ""));
    json_object_foreach(json_object_get(status, "summary"), name, value)
        print_line(stdout, "  %s: %s", name, format_count(json_integer_value(value)).text);
}

static void print_job(const json_t *view)
{
    static const struct column fields[] = { { "Job", "job_id" },
                                            { "Initiator", "initiator" },
                                            { "Created", "created_ms" },
                                            { "Ended", "ended_ms" },
                                            { NULL } };
    static const struct column consent_fields[] = { { "Allowed by", "basis" }, { NULL } };
    AUTO(buf_release) struct buf text = { 0 };

    print_fields(view, fields);
    job_view_append_outcome(&text, view);
    print_line(stdout, "%-12s %s", "State", buf_text(&text));
    print_fields(json_object_get(view, "here"), consent_fields);
    JSON_FOREACH(wait, json_object_get(view, "waits")) {
        buf_clear(&text);
        job_view_append_wait(&text, wait);
        print_line(stdout, "%-12s It %s, since %s and until %s", "Waiting", buf_text(&text),
                   timestamp_seconds(json_get_int(wait, "since_ms")).text,
                   timestamp_seconds(json_get_int(wait, "until_ms")).text);
    }
    JSON_FOREACH(task, job_tasks(view))
        print_task(task, json_array_get(json_object_get(view, "tasks"), task_index));
}

static int run_show(struct args *args, struct error *err)
{
    AUTO(json_release) json_t *view = NULL;

    if (call_for_job(args, "/sotto/v1/job/show", json_object(), &view, err) < 0)
        return -1;
    if (args_has(args, "json"))
        print_json(view);
    else
        print_job(view);
    return 0;
}

static int run_logs(struct args *args, struct error *err)
{
    AUTO(json_release) json_t *view = NULL;

    if (call_for_job(args, "/sotto/v1/job/show", json_object(), &view, err) < 0)
        return -1;

    size_t printed = 0;
    JSON_FOREACH(task, json_object_get(view, "tasks")) {
        json_t *params = json_pack("{ss sO}", "job_id", args_operand(args, 0), "task",
                                   json_object_get(task, "alias"));

        if (client_download(args->client, "/sotto/v1/job/log", params,
                            (struct client_file){ STDOUT_FILENO, "to stdout" }, err) == 0)
            printed++;
        else if (work_state_of(task) == WORK_SUCCEEDED || err->code == ERROR_UNAVAILABLE)
            return -1;
    }
    return printed ? 0 : -1;
}

static int order(struct args *args, const char *path, json_t *params, const char *done,
                 struct error *err)
{
    if (call_for_job(args, path, params, NULL, err) < 0)
        return -1;
    print_line(stdout, "%s job %s.", done, args_operand(args, 0));
    return 0;
}

static int run_approve(struct args *args, struct error *err)
{
    return order(args, "/api/v1/job/approve", json_pack("{ss}", "result", "APPROVE_RESULT_ACCEPT"),
                 "Approved", err);
}

static int run_reject(struct args *args, struct error *err)
{
    return order(args, "/api/v1/job/approve", json_pack("{ss}", "result", "APPROVE_RESULT_REJECT"),
                 "Rejected", err);
}

static int run_stop(struct args *args, struct error *err)
{
    return order(args, "/api/v1/job/stop", json_object(), "Asked to stop", err);
}

static int run_cancel(struct args *args, struct error *err)
{
    return order(args, "/api/v1/job/cancel", json_object(), "Asked to cancel", err);
}

static const struct option json_option[] = { OPTION_JSON, { NULL } };
static const struct option reason_option[] = {
    { "reason", "TEXT", "why; the other parties see it" },
    { NULL },
};

#define JOB_COMMAND(verb, its_options, its_summary)                                         \
    const struct command job_##verb##_command = {                                           \
        "job " #verb, "JOB", 1, 1, its_summary, its_options, run_##verb, .calls_node = true \
    }

JOB_COMMAND(show, json_option, "Show what a job asks for, its state and what it waits for");
JOB_COMMAND(logs, NULL, "Print what a job's engines logged on this node");
JOB_COMMAND(approve, NULL, "Let a peer's job that awaits approval run, this once");
JOB_COMMAND(reject, reason_option, "Refuse a peer's job that awaits approval");
JOB_COMMAND(stop, reason_option, "End a job at every party, as Failed");
JOB_COMMAND(cancel, reason_option, "End a job at every party, as Cancelled");
