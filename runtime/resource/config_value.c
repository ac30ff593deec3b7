#include "runtime/resource/config_value.h"

#include <string.h>

#include "runtime/base/alloc.h"
#include "runtime/base/clock.h"
#include "runtime/resource/app_field.h"
#include "runtime/resource/kinds.h"
#include "runtime/tls/identity.h"

int config_key_check(const char *what, const char *key, struct error *err)
{
    if (!key || !app_text_is_of(key, "._-", CONFIG_KEY_MAX_LENGTH) ||
        (strlen(key) <= 2 && strspn(key, ".") == strlen(key)))
        return error_set(err, ERROR_INVALID,
                         "%s \"%.80s\" must be 1 to %d of letters, digits, \".\", \"_\" and \"-\"",
                         what, key ? key : "", CONFIG_KEY_MAX_LENGTH);
    return 0;
}

static int read_value(const struct node *node, const char *key, json_t *values, struct error *err)
{
    const json_t *body = docs_body(store_live(node->store), KIND_CONFIG, key);
    AUTO(buf_wipe) struct buf text = { 0 };

    if (text_equal(key, CONFIG_PUBLIC_KEY)) {
        if (identity_append_public_key(node->identity, &text, err) < 0)
            return -1;
    } else if (!body) {
        return 0;
    } else if (!unseal(identity_seal_key(node->identity), key, json_get_text_or(body, "sealed", ""),
                       &text)) {
        return error_set(err, ERROR_FAILED,
                         "config key %s is damaged, or was set under another domain key; set it "
                         "again",
                         key);
    }
    json_set_text(values, key, buf_text(&text));
    return 0;
}

int config_values_read(const struct node *node, const json_t *keys, json_t *values,
                       struct error *err)
{
    JSON_FOREACH(key, keys)
        if (!json_object_get(values, json_string_value(key)) &&
            read_value(node, json_string_value(key), values, err) < 0)
            return -1;
    return 0;
}

static int check_room(const struct docs *live, const json_t *values, struct error *err)
{
    size_t keys = json_object_size(values), bytes = 0;
    const char *key;
    json_t *value;

    json_object_foreach((json_t *)values, key, value) {
        if (json_string_length(value) > CONFIG_VALUE_MAX_BYTES)
            return error_set(err, ERROR_LIMIT, "the value of %s is larger than %d bytes", key,
                             CONFIG_VALUE_MAX_BYTES);
        bytes += json_string_length(value);
    }
    DOCS_FOREACH(kept, docs_of_kind(live, KIND_CONFIG)) {
        if (!json_object_get(values, kept->id)) {
            keys++;
            bytes += (size_t)json_get_int(kept->body, "bytes");
        }
    }
    if (keys > CONFIG_KEYS_MAX || bytes > CONFIG_STORE_MAX_BYTES)
        return error_set(err, ERROR_LIMIT,
                         "the config store holds at most %d keys and %d bytes; remove some",
                         CONFIG_KEYS_MAX, CONFIG_STORE_MAX_BYTES);
    return 0;
}

int config_values_write(const struct node *node, const json_t *values, struct txn *txn,
                        struct error *err)
{
    const struct docs *live = store_live(node->store);
    const char *key;
    json_t *value;

    if (json_object_get(values, CONFIG_PUBLIC_KEY))
        return error_set(err, ERROR_REFUSED, CONFIG_PUBLIC_KEY " is set by the node");
    if (check_room(live, values, err) < 0)
        return -1;
    json_object_foreach((json_t *)values, key, value) {
        AUTO(memory_release)
        char *sealed = seal(identity_seal_key(node->identity), key, json_string_value(value));

        txn_ensure(txn, live, KIND_CONFIG, key, NULL,
                   json_pack("{ss sI sI}", "sealed", sealed, "bytes",
                             (json_int_t)json_string_length(value), "set_ms",
                             (json_int_t)clock_wall_ms()));
    }
    return 0;
}
