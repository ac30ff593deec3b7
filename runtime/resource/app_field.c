#include "runtime/resource/app_field.h"

#include <ctype.h>
#include <string.h>

#include "runtime/base/text.h"
#include "runtime/resource/app_image.h"

/* NOLINTNEXTLINE(misc-no-recursion): the JSON parser bounds the depth */
bool app_field_is_blank(const json_t *value)
{
    const char *key;
    json_t *member;

    json_object_foreach((json_t *)value, key, member)
        if (!app_field_is_blank(member))
            return false;
    return field_is_unset(value) || json_is_object(value) ||
           text_equal(json_string_value(value), "") ||
           (json_is_integer(value) && json_integer_value(value) == 0) ||
           (json_is_array(value) && json_array_size(value) == 0);
}

bool app_text_is_of(const char *text, const char *marks, size_t max_length)
{
    for (const char *at = text; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr(marks, *at))
            return false;
    return *text && strlen(text) <= max_length;
}

int app_field_object(const json_t *from, json_t *to, const char *key, app_object_fn *parse,
                     struct error *err)
{
    json_t *parsed = json_object();

    json_object_set_new(to, key, parsed);
    return parse(json_object_get(from, key), parsed, err) < 0 ? error_prefix(err, "%s", key) : 0;
}

int app_field_list(const json_t *from, json_t *to, const char *key, size_t max,
                   field_item_fn *parse, struct error *err)
{
    if (app_field_is_blank(json_object_get(from, key)))
        return 0;
    return field_array(from, to, key, 0, max, parse, err);
}

int app_field_choice(const json_t *from, json_t *to, const char *key, const char *const *choices,
                     struct error *err)
{
    const json_t *value = json_object_get(from, key);
    const char *text = app_field_is_blank(value) ? choices[0] : json_string_value(value);
    AUTO(buf_release) struct buf listed = { 0 };

    for (const char *const *choice = choices; *choice; choice++) {
        if (text_equal(text, *choice)) {
            json_set_text(to, key, text);
            return 0;
        }
        if (choice != choices)
            buf_append_text(&listed, choice[1] ? ", " : " or ");
        buf_append_text(&listed, *choice);
    }
    return error_set(err, ERROR_INVALID, "%s must be %s", key, buf_text(&listed));
}

int app_field_count(const json_t *from, json_t *to, const char *key, int64_t max, int64_t fallback,
                    struct error *err)
{
    const char *quoted = json_get_text(from, key);
    int64_t number;

    if (quoted && text_parse_int(quoted, 0, max, &number, err) == 0)
        json_set_int(to, key, number);
    else if (field_int(from, to, key, 0, max, 0, err) < 0)
        return -1;
    if (json_get_int(to, key) == 0)
        json_set_int(to, key, fallback);
    return 0;
}

int app_field_word(const json_t *item, json_t **out, struct error *err)
{
    if (!json_is_string(item))
        return error_set(err, ERROR_INVALID, "must be text; put it in quotes");
    *out = json_incref((json_t *)item);
    return 0;
}

int app_field_command(const json_t *from, json_t *to, struct error *err)
{
    if (field_array(from, to, "command", 0, APP_MAX_WORDS, app_field_word, err) < 0)
        return -1;
    if (text_equal(json_string_value(json_array_get(json_object_get(to, "command"), 0)), ""))
        return error_set(err, ERROR_INVALID, "command[0]: must name a program");
    return 0;
}
