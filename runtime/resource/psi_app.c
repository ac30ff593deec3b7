/* The rules of a psi task. docs/psi.md gives the schema of its task_input_config. */
#include <string.h>

#include "runtime/base/text.h"
#include "runtime/resource/app.h"
#include "runtime/resource/job_spec.h"

#define KEY_MAX_COLUMNS 16

static int check_choice(const json_t *config, const char *key, const char *only, struct error *err)
{
    if (json_object_get(config, key) && !text_equal(json_get_text(config, key), only))
        return error_set(err, ERROR_INVALID, "%s must be \"%s\"", key, only);
    return 0;
}

static int check_key(const json_t *keys, const char *domain, struct error *err)
{
    json_t *key = json_object_get(keys, domain);
    bool valid = json_array_size(key) >= 1 && json_array_size(key) <= KEY_MAX_COLUMNS;

    JSON_FOREACH(column, key)
        valid = valid && json_string_length(column) > 0;
    if (!valid)
        return error_set(err, ERROR_INVALID, "keys.%s must be a list of 1 to %d column names",
                         domain, KEY_MAX_COLUMNS);
    return 0;
}

static int parse_config(const json_t *task, const char *receiver, const char *sender,
                        json_t **out_keys, struct error *err)
{
    const char *text = json_get_text(task, "task_input_config");
    AUTO(json_release) json_t *config = NULL;

    if (json_parse(text, strlen(text), &config, err) < 0 ||
        json_check_keys(config, (const char *[]){ "protocol", "reveal", "keys", NULL }, err) < 0 ||
        check_choice(config, "protocol", "ecdh", err) < 0 ||
        check_choice(config, "reveal", "self", err) < 0)
        return -1;

    json_t *keys = json_object_get(config, "keys");
    if (check_key(keys, receiver, err) < 0 || check_key(keys, sender, err) < 0)
        return -1;
    if (json_object_size(keys) != 2)
        return error_set(err, ERROR_INVALID, "keys names a domain that is not a party");
    if (json_array_size(json_object_get(keys, receiver)) !=
        json_array_size(json_object_get(keys, sender)))
        return error_set(err, ERROR_INVALID, "both keys must have the same number of columns");
    *out_keys = json_incref(keys);
    return 0;
}

static json_t *first_of(const json_t *party, const char *list)
{
    return json_array_get(json_object_get(party, list), 0);
}

static int check_tables(const json_t *party, bool receives, const json_t *keys, struct error *err)
{
    const char *domain = json_get_text(party, "domain_id");
    json_t *columns = json_object_get(first_of(party, "inputs"), "columns");

    if (json_get_int(party, "replicas") > 1 || json_get_int(party, "min_replicas") > 1)
        return error_set(err, ERROR_INVALID, "%s must have one replica", domain);
    if (json_array_size(json_object_get(party, "inputs")) != 1)
        return error_set(err, ERROR_INVALID, "%s must have exactly one input", domain);
    if (json_array_size(json_object_get(party, "outputs")) != (receives ? 1 : 0))
        return error_set(err, ERROR_INVALID, "%s must have %s", domain,
                         receives ? "exactly one output" : "no output, as it learns no result");
    if (json_array_size(columns) == 0)
        return 0;
    if (receives)
        return error_set(err, ERROR_INVALID,
                         "the input of %s must leave out columns, as the result has them all",
                         domain);
    JSON_FOREACH(column, json_object_get(keys, domain))
        if (!json_has_text(columns, json_string_value(column)))
            return error_set(err, ERROR_INVALID,
                             "the input of %s must list its key \"%.80s\" among its columns",
                             domain, json_string_value(column));
    return 0;
}

static int plan(const json_t *task, const char *initiator, const char *domain, struct app_run *out,
                struct error *err)
{
    AUTO(json_release) json_t *keys = NULL;
    json_t *parties = json_object_get(task, "parties");
    json_t *receiver = task_party(task, initiator);

    AUTO(json_release) json_t *members = task_members(task);
    if (json_array_size(parties) != 2 || json_array_size(members) != 2 ||
        task_min_members(task, 2) != 2 || !receiver || !task_party(task, domain))
        return error_set(err, ERROR_INVALID, "psi needs two parties, the initiator and one other");

    json_t *sender = json_array_get(parties, json_array_get(parties, 0) == receiver ? 1 : 0);
    if (parse_config(task, initiator, json_get_text(sender, "domain_id"), &keys, err) < 0)
        return error_prefix(err, "task_input_config");
    if (check_tables(receiver, true, keys, err) < 0 || check_tables(sender, false, keys, err) < 0)
        return -1;

    bool receives = text_equal(domain, initiator);
    json_t *own = receives ? receiver : sender, *key = json_object_get(keys, domain);
    const char *table = json_get_text(first_of(own, "inputs"), "table");
    *out = (struct app_run){
        .input = table,
        .columns = json_incref(key),
        .output = json_get_text(first_of(own, "outputs"), "table"),
        .partner = json_get_text(receives ? sender : receiver, "domain_id"),
        .dials = !receives, /* it hears of the start last, so the other end is there already */
        .order = json_pack("{sb sO ss}", "receiver", receives, "key", key, "table", table),
    };
    return 0;
}

const struct app psi_app = { "psi", plan };
