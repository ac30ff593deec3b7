#include "runtime/resource/job_spec.h"

#include <string.h>

#include "runtime/base/text.h"
#include "runtime/resource/app.h"

typedef int item_parser(const json_t *item, json_t **out, struct error *err);

static bool is_unset(const json_t *value)
{
    return !value || json_is_null(value);
}

/* Parses the array `from[key]` into `to[key]`. One that is left out is empty. */
static int parse_array(const json_t *from, json_t *to, const char *key, size_t min, size_t max,
                       item_parser *parse, struct error *err)
{
    json_t *items = json_object_get(from, key), *parsed = json_array();

    json_object_set_new(to, key, parsed);
    if (!is_unset(items) && !json_is_array(items))
        return error_set(err, ERROR_INVALID, "%s must be a list", key);
    if (json_array_size(items) < min)
        return error_set(err, ERROR_INVALID, "%s must not be empty", key);
    if (json_array_size(items) > max)
        return error_set(err, ERROR_LIMIT, "%s has more than %zu entries", key, max);
    JSON_FOREACH(item, items) {
        json_t *one;

        if (parse(item, &one, err) < 0)
            return error_prefix(err, "%s[%zu]", key, item_index);
        json_array_append_new(parsed, one);
    }
    return 0;
}

static int parse_name(const json_t *from, json_t *to, const char *key, struct error *err)
{
    json_set_text(to, key, json_get_text(from, key));
    return name_check(key, json_get_text(from, key), err);
}

static int parse_int(const json_t *from, json_t *to, const char *key, int min, int max,
                     struct error *err)
{
    json_t *value = json_object_get(from, key);
    int64_t number = json_integer_value(value);

    if ((!is_unset(value) && !json_is_integer(value)) || number < min || number > max)
        return error_set(err, ERROR_INVALID, "%s must be a whole number from %d to %d", key, min,
                         max);
    json_set_int(to, key, number);
    return 0;
}

/* The first item of `array` whose member `key` is `name`. */
static json_t *find_by(const json_t *array, const char *key, const char *name)
{
    JSON_FOREACH(item, array)
        if (text_equal(json_get_text(item, key), name))
            return item;
    return NULL;
}

static int check_unique(const json_t *object, const char *list, const char *key, struct error *err)
{
    json_t *array = json_object_get(object, list);

    JSON_FOREACH(item, array)
        if (find_by(array, key, json_get_text(item, key)) != item)
            return error_set(err, ERROR_INVALID, "%s[%zu]: %s \"%s\" appears twice", list,
                             item_index, key, json_get_text(item, key));
    return 0;
}

static int parse_text(const json_t *item, json_t **out, struct error *err)
{
    if (json_string_length(item) == 0)
        return error_set(err, ERROR_INVALID, "must be text, and not empty");
    *out = json_incref((json_t *)item);
    return 0;
}

static int parse_input(const json_t *item, json_t **out, struct error *err)
{
    AUTO(json_release) json_t *input = json_object();

    if (json_check_keys(item, (const char *[]){ "table", "columns", NULL }, err) < 0 ||
        parse_name(item, input, "table", err) < 0 ||
        parse_array(item, input, "columns", 0, INPUT_MAX_COLUMNS, parse_text, err) < 0)
        return -1;
    *out = MOVE(input);
    return 0;
}

static int parse_output(const json_t *item, json_t **out, struct error *err)
{
    AUTO(json_release) json_t *output = json_object();

    if (json_check_keys(item, (const char *[]){ "table", NULL }, err) < 0 ||
        parse_name(item, output, "table", err) < 0)
        return -1;
    *out = MOVE(output);
    return 0;
}

static int parse_party(const json_t *item, json_t **out, struct error *err)
{
    static const char *const keys[] = { "domain_id", "inputs", "outputs", NULL };
    AUTO(json_release) json_t *party = json_object();

    if (json_check_keys(item, keys, err) < 0 ||
        name_check_domain(json_get_text(item, "domain_id"), err) < 0 ||
        parse_name(item, party, "domain_id", err) < 0 ||
        parse_array(item, party, "inputs", 0, PARTY_MAX_TABLES, parse_input, err) < 0 ||
        parse_array(item, party, "outputs", 0, PARTY_MAX_TABLES, parse_output, err) < 0)
        return -1;
    *out = MOVE(party);
    return 0;
}

/* The API has it as a string; an object is taken to mean its JSON text. */
static int parse_input_config(const json_t *item, json_t *task, struct error *err)
{
    AUTO(buf_release) struct buf text = { 0 };
    json_t *config = json_object_get(item, "task_input_config");

    if (json_is_object(config))
        json_append(&text, config);
    else if (json_is_string(config))
        buf_append_text(&text, json_string_value(config));
    else if (!is_unset(config))
        return error_set(err, ERROR_INVALID, "task_input_config must be text or an object");
    json_set_text(task, "task_input_config", buf_text(&text));
    return 0;
}

static int parse_task(const json_t *item, json_t **out, struct error *err)
{
    static const char *const keys[] = { "alias",    "app_image",         "parties", "dependencies",
                                        "priority", "task_input_config", NULL };
    AUTO(json_release) json_t *task = json_object();

    if (json_check_keys(item, keys, err) < 0 || parse_name(item, task, "alias", err) < 0 ||
        parse_name(item, task, "app_image", err) < 0 ||
        parse_array(item, task, "parties", 1, JOB_MAX_PARTIES, parse_party, err) < 0 ||
        check_unique(task, "parties", "domain_id", err) < 0 ||
        parse_array(item, task, "dependencies", 0, JOB_MAX_TASKS, parse_text, err) < 0 ||
        parse_int(item, task, "priority", INT32_MIN, INT32_MAX, err) < 0 ||
        parse_input_config(item, task, err) < 0)
        return -1;
    *out = MOVE(task);
    return 0;
}

static const char *first_missing(const json_t *dependencies, const json_t *set)
{
    JSON_FOREACH(dependency, dependencies)
        if (!json_object_get(set, json_string_value(dependency)))
            return json_string_value(dependency);
    return NULL;
}

/* Takes tasks whose dependencies are taken until none is left; what remains can never start. */
static int check_graph(const json_t *spec, struct error *err)
{
    AUTO(json_release) json_t *taken = json_object();
    json_t *tasks = json_object_get(spec, "tasks");

    JSON_FOREACH(task, tasks)
        JSON_FOREACH(dependency, json_object_get(task, "dependencies"))
            if (!job_spec_task(spec, json_string_value(dependency)))
                return error_set(err, ERROR_INVALID,
                                 "tasks[%zu]: dependency \"%.80s\" is no task's alias", task_index,
                                 json_string_value(dependency));

    for (size_t before = SIZE_MAX; json_object_size(taken) != before;) {
        before = json_object_size(taken);
        JSON_FOREACH(task, tasks)
            if (!first_missing(json_object_get(task, "dependencies"), taken))
                json_object_set_new(taken, json_get_text(task, "alias"), json_true());
    }
    JSON_FOREACH(task, tasks) {
        const char *stuck = first_missing(json_object_get(task, "dependencies"), taken);

        if (stuck)
            return error_set(err, ERROR_INVALID, "tasks[%zu]: dependency \"%s\" leads to a cycle",
                             task_index, stuck);
    }
    return 0;
}

static int check_whole(const json_t *spec, struct error *err)
{
    if (json_dumpb(spec, NULL, 0, JSON_COMPACT) > JOB_SPEC_MAX_BYTES)
        return error_set(err, ERROR_LIMIT, "the job is larger than %d bytes", JOB_SPEC_MAX_BYTES);

    AUTO(json_release) json_t *parties = job_spec_parties(spec);
    if (json_array_size(parties) > JOB_MAX_PARTIES)
        return error_set(err, ERROR_LIMIT, "the job has more than %d parties", JOB_MAX_PARTIES);
    JSON_FOREACH(task, json_object_get(spec, "tasks")) {
        const struct app *app = app_find(json_get_text(task, "app_image"));
        AUTO(app_run_release) struct app_run run = { 0 };
        const char *initiator = json_get_text(spec, "initiator");

        if (app && app->plan(task, initiator, initiator, &run, err) < 0)
            return error_prefix(err, "tasks[%zu]", task_index);
    }
    return check_graph(spec, err);
}

int job_spec_parse(const json_t *request, json_t **out, struct error *err)
{
    static const char *const keys[] = { "job_id", "initiator", "max_parallelism", "tasks", NULL };
    AUTO(json_release) json_t *spec = json_object();

    if (json_check_keys(request, keys, err) < 0 || parse_name(request, spec, "job_id", err) < 0 ||
        parse_name(request, spec, "initiator", err) < 0 ||
        parse_int(request, spec, "max_parallelism", 0, JOB_MAX_TASKS, err) < 0 ||
        parse_array(request, spec, "tasks", 1, JOB_MAX_TASKS, parse_task, err) < 0 ||
        check_unique(spec, "tasks", "alias", err) < 0)
        return -1;
    if (json_get_int(spec, "max_parallelism") == 0)
        json_set_int(spec, "max_parallelism", 1);
    if (check_whole(spec, err) < 0)
        return -1;
    *out = MOVE(spec);
    return 0;
}

static void insert_sorted(json_t *names, json_t *name)
{
    size_t at = 0;

    JSON_FOREACH(other, names) {
        int order = strcmp(json_string_value(other), json_string_value(name));

        if (order == 0)
            return;
        if (order > 0)
            break;
        at++;
    }
    json_array_insert(names, at, name);
}

json_t *job_spec_parties(const json_t *spec)
{
    json_t *names = json_pack("[O]", json_object_get(spec, "initiator"));

    JSON_FOREACH(task, json_object_get(spec, "tasks"))
        JSON_FOREACH(party, json_object_get(task, "parties"))
            insert_sorted(names, json_object_get(party, "domain_id"));
    return names;
}

json_t *job_spec_task(const json_t *spec, const char *alias)
{
    return find_by(json_object_get(spec, "tasks"), "alias", alias);
}

json_t *task_party(const json_t *task, const char *domain)
{
    return find_by(json_object_get(task, "parties"), "domain_id", domain);
}
