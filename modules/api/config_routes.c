/* The config store. Each node has its own, whatever its mode. */
#include "modules/api/routes.h"
#include "runtime/resource/config_value.h"
#include "runtime/resource/fields.h"

static int parse_key(const json_t *item, json_t **out, struct error *err)
{
    if (config_key_check("key", json_string_value(item), err) < 0)
        return -1;
    *out = json_incref((json_t *)item);
    return 0;
}

static int parse_keys(const json_t *params, json_t **out, struct error *err)
{
    AUTO(json_release) json_t *parsed = json_object();

    if (field_array(params, parsed, "keys", 1, CONFIG_KEYS_MAX, parse_key, err) < 0)
        return -1;
    *out = json_incref(json_object_get(parsed, "keys"));
    return 0;
}

static int parse_entry(const json_t *item, json_t **out, struct error *err)
{
    const json_t *value = json_object_get(item, "value");

    if (json_check_keys(item, (const char *[]){ "key", "value", NULL }, err) < 0 ||
        config_key_check("key", json_get_text(item, "key"), err) < 0)
        return -1;
    if (!field_is_unset(value) && !json_is_string(value))
        return error_set(err, ERROR_INVALID, "value must be text");
    *out = json_incref((json_t *)item);
    return 0;
}

static int set_values(struct api_request *request, bool may_replace, struct error *err)
{
    AUTO(json_release) json_t *parsed = json_object(), *values = json_object();
    AUTO(buf_release) struct buf names = { 0 };
    struct txn txn = { 0 };

    if (field_array(request->params, parsed, "data", 1, CONFIG_KEYS_MAX, parse_entry, err) < 0)
        return -1;
    JSON_FOREACH(entry, json_object_get(parsed, "data")) {
        const char *key = json_get_text(entry, "key");

        if (json_object_get(values, key))
            return error_set(err, ERROR_INVALID, "data[%zu]: key %s appears twice", entry_index,
                             key);
        if (!may_replace && docs_get(store_live(request->node->store), KIND_CONFIG, key))
            return error_set(err, ERROR_EXISTS, "config key %s exists already", key);
        json_set_text(values, key, json_get_text_or(entry, "value", ""));
        buf_printf(&names, "%s%s", entry_index ? ", " : "", key);
    }
    if (config_values_write(request->node, values, &txn, err) < 0)
        return -1;
    api_commit(request, &txn, NULL, "set config %s", buf_text(&names));
    return 0;
}

int route_config_create(struct api_request *request, struct error *err)
{
    return set_values(request, false, err);
}

int route_config_update(struct api_request *request, struct error *err)
{
    return set_values(request, true, err);
}

int route_config_delete(struct api_request *request, struct error *err)
{
    AUTO(json_release) json_t *keys = NULL, *removed = json_object();
    AUTO(buf_release) struct buf names = { 0 };
    struct txn txn = { 0 };

    if (parse_keys(request->params, &keys, err) < 0)
        return -1;
    if (json_has_text(keys, CONFIG_PUBLIC_KEY))
        return error_set(err, ERROR_REFUSED, CONFIG_PUBLIC_KEY " is set by the node");
    JSON_FOREACH(key, keys) {
        const struct doc *doc =
            docs_get(store_live(request->node->store), KIND_CONFIG, json_string_value(key));

        if (!doc || json_object_get(removed, doc->id))
            continue;
        json_object_set_new(removed, doc->id, json_true());
        buf_printf(&names, "%s%s", names.length ? ", " : "", doc->id);
        txn_delete(&txn, doc);
    }
    if (txn_is_empty(&txn))
        api_succeed(request, NULL);
    else
        api_commit(request, &txn, NULL, "removed config %s", buf_text(&names));
    return 0;
}

/* A {key, value} for each key, once. As in Kuscia, one that is not set has an empty value. */
static int look_up(const struct node *node, const json_t *keys, json_t **out, struct error *err)
{
    AUTO(json_release) json_t *values = json_object();
    const char *key;
    json_t *value;

    if (config_values_read(node, keys, values, err) < 0)
        return -1;
    JSON_FOREACH(wanted, keys)
        if (!json_object_get(values, json_string_value(wanted)))
            json_set_text(values, json_string_value(wanted), "");
    *out = json_array();
    json_object_foreach(values, key, value)
        json_array_append_new(*out, json_pack("{ss sO}", "key", key, "value", value));
    return 0;
}

int route_config_query(struct api_request *request, struct error *err)
{
    const char *key = json_get_text(request->params, "key");
    AUTO(json_release) json_t *keys = json_pack("[s*]", key), *entries = NULL;

    if (config_key_check("key", key, err) < 0 || look_up(request->node, keys, &entries, err) < 0)
        return -1;
    api_succeed_flat(request, json_incref(json_array_get(entries, 0)));
    return 0;
}

int route_config_batch_query(struct api_request *request, struct error *err)
{
    AUTO(json_release) json_t *keys = NULL;
    json_t *entries;

    if (parse_keys(request->params, &keys, err) < 0 ||
        look_up(request->node, keys, &entries, err) < 0)
        return -1;
    api_succeed(request, entries);
    return 0;
}

int route_config_list(struct api_request *request, UNUSED struct error *err)
{
    const struct docs *live = store_live(request->node->store);
    AUTO(json_release) json_t *by_key = json_object();
    json_t *items = json_array();

    DOCS_FOREACH(doc, docs_of_kind(live, KIND_CONFIG)) {
        json_t *item = json_pack("{ss s[]}", "key", doc->id, "apps");

        json_copy_fields(item, doc->body, (const char *[]){ "bytes", "set_ms", NULL });
        json_object_set(by_key, doc->id, item);
        json_array_append_new(items, item);
    }
    DOCS_FOREACH(app, docs_of_kind(live, KIND_APP)) {
        JSON_FOREACH(key,
                     json_object_get(json_object_get(app->body, "definition"), "config_keys")) {
            json_t *item = json_object_get(by_key, json_string_value(key));

            if (item)
                json_array_append_new(json_object_get(item, "apps"), json_string(app->id));
        }
    }
    api_succeed(request, json_pack("{so}", "items", items));
    return 0;
}
