#include "runtime/resource/config_template.h"

#include <string.h>

#include "runtime/base/alloc.h"
#include "runtime/base/text.h"
#include "runtime/resource/go_format.h"

#define DIGITS "0123456789"
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_-" DIGITS
#define BLANKS " \t\r\n"
#define KEY_STOPS ".[]{}|\"" BLANKS
#define SUPPORTED "only {{.NAME}} and {{{.NAME.path}}} are supported"

bool config_template_withholds(const char *name)
{
    return text_equal(name, "KUSCIA_API_TOKEN") || text_equal(name, "KUSCIA_DOMAIN_KEY_DATA");
}

/* Checking is rendering without values: every lookup misses, and the syntax is all that is left. */
struct rendering {
    const char *text, *at;
    const json_t *values;
    json_t *parsed; /* name to its value as JSON, from the first time that a path needed it */
    json_t *names;  /* whose keys are all that it has named */
    size_t searched;
    struct buf *out;
};

static void rendering_release(struct rendering *r)
{
    json_release(&r->parsed);
    json_release(&r->names);
}

static int fail(const struct rendering *r, const char *message, struct error *err)
{
    size_t line = 1, column = 1;

    for (const char *at = r->text; at < r->at; at++) {
        bool continues_character = (*at & 0xc0) == 0x80;

        line += *at == '\n';
        column = *at == '\n' ? 1 : column + !continues_character;
    }
    return error_set(err, ERROR_INVALID, "line %zu, column %zu: %s", line, column, message);
}

static bool skip(struct rendering *r, const char *expected)
{
    if (!text_starts_with(r->at, expected))
        return false;
    r->at += strlen(expected);
    return true;
}

static char *take(struct rendering *r, size_t length)
{
    r->at += length;
    return xstrndup(r->at - length, length);
}

/* Reads `.NAME`. `*out` is its text, or NULL; if `as_json`, the object or array in that text. */
static int read_variable(struct rendering *r, bool as_json, json_t **out, struct error *err)
{
    if (!skip(r, ".") || !strspn(r->at, NAME_CHARACTERS))
        return fail(r, "expected a dot and a name; " SUPPORTED, err);

    AUTO(memory_release) char *name = take(r, strspn(r->at, NAME_CHARACTERS));
    json_t *value = config_template_withholds(name) ? NULL : json_object_get(r->values, name);

    json_object_set_new(r->names, name, json_true());
    if (value && as_json && !json_object_get(r->parsed, name)) {
        json_t *structure = go_parse_json(json_string_value(value), json_string_length(value));

        json_object_set_new(r->parsed, name, structure ? structure : json_incref(value));
    }
    *out = value && as_json ? json_object_get(r->parsed, name) : value;
    return 0;
}

/* Reads any number of `.key`. */
static int read_keys(struct rendering *r, json_t **value, struct error *err)
{
    while (skip(r, ".")) {
        AUTO(memory_release) char *key = take(r, strcspn(r->at, KEY_STOPS));

        if (!*key)
            return fail(r, "expected a key after the dot", err);
        *value = json_object_get(*value, key);
    }
    return 0;
}

static bool parse_index(const char *text, int64_t *out)
{
    const char *digits = text + (*text == '-');
    size_t length = strspn(digits, DIGITS);

    *out = strtoll(text, NULL, 10); /* one that overflows is still past any end */
    return length > 0 && !digits[length];
}

static json_t *element_at(const json_t *list, int64_t index)
{
    if (index < 0)
        index += (int64_t)json_array_size(list);
    return index < 0 ? NULL : json_array_get(list, (size_t)index);
}

/* Reads the `.OTHER.key` that gives an index. */
static int read_indirect_index(struct rendering *r, json_t **value, struct error *err)
{
    AUTO(buf_release) struct buf printed = { 0 };
    json_t *other = NULL;
    int64_t index;

    if (read_variable(r, true, &other, err) < 0 || read_keys(r, &other, err) < 0)
        return -1;
    if (json_is_number(other))
        go_append_json(&printed, other);
    else if (json_is_string(other) && json_string_length(other) < sizeof "-9223372036854775808")
        buf_append_text(&printed, json_string_value(other));
    *value = parse_index(buf_text(&printed), &index) ? element_at(*value, index) : NULL;
    return 0;
}

/* The number, true or false that prints as `text`, or NULL. */
static json_t *scalar_printed_as(const char *text)
{
    AUTO(json_release) json_t *scalar = json_loads(text, JSON_DECODE_ANY, NULL);
    AUTO(buf_release) struct buf printed = { 0 };

    if (!json_is_number(scalar) && !json_is_boolean(scalar))
        return NULL;
    go_append_json(&printed, scalar);
    return text_equal(buf_text(&printed), text) ? MOVE(scalar) : NULL;
}

static json_t *element_with(struct rendering *r, const json_t *list, const char *key,
                            const char *wanted)
{
    AUTO(json_release) json_t *string = json_string(wanted), *scalar = scalar_printed_as(wanted);

    JSON_FOREACH(element, list) {
        const json_t *member = json_object_get(element, key);

        r->searched++;
        if (json_equal(member, string) || json_equal(member, scalar) ||
            (json_is_real(member) && json_is_number(scalar) &&
             json_real_value(member) == json_number_value(scalar)))
            return element;
    }
    return NULL;
}

/* Reads `2`, `-1` or `key=value`. */
static int read_selector(struct rendering *r, json_t **value, struct error *err)
{
    size_t length = strcspn(r->at, "[]{}\n");
    AUTO(memory_release) char *selector = xstrndup(r->at, length);
    char *wanted = selector;
    const char *key = strsep(&wanted, "=");
    int64_t index;

    if (wanted && *key)
        *value = element_with(r, *value, key, wanted);
    else if (parse_index(selector, &index))
        *value = element_at(*value, index);
    else
        return fail(r, "expected an index, key=value or .NAME.key in the brackets", err);
    if (r->searched > CONFIG_SEARCHED_MAX)
        return fail(r, "the template has searched too many elements of lists", err);
    r->at += length;
    return 0;
}

/* After "{{{". */
static int render_path(struct rendering *r, struct error *err)
{
    json_t *value = NULL;

    if (read_variable(r, true, &value, err) < 0 || read_keys(r, &value, err) < 0)
        return -1;
    while (skip(r, "[")) {
        if ((*r->at == '.' ? read_indirect_index : read_selector)(r, &value, err) < 0)
            return -1;
        if (!skip(r, "]"))
            return fail(r, "expected ]", err);
        if (read_keys(r, &value, err) < 0)
            return -1;
    }
    if (!skip(r, "}}}"))
        return fail(r, "expected }}}; " SUPPORTED, err);
    /* A file is passed on as text, and would lose all that follows. */
    if (json_is_string(value) && strlen(json_string_value(value)) != json_string_length(value))
        return fail(r, "the value holds a NUL character", err);
    if (json_is_string(value))
        buf_append_text(r->out, json_string_value(value));
    else if (value && !json_is_null(value))
        go_append_json(r->out, value);
    return 0;
}

/* After "{{". */
static int render_escaped(struct rendering *r, struct error *err)
{
    json_t *value = NULL;

    r->at += strspn(r->at, BLANKS);
    if (read_variable(r, false, &value, err) < 0)
        return -1;
    if (*r->at == '.' || *r->at == '[')
        return fail(r, "a path needs three braces, as in {{{.NAME.path}}}", err);
    r->at += strspn(r->at, BLANKS);
    if (!skip(r, "}}"))
        return fail(r, "expected }}; " SUPPORTED, err);
    if (json_is_string(value))
        go_append_escaped(r->out, json_string_value(value), json_string_length(value));
    return 0;
}

/* Of a run of braces, the last three open a form, and any before them are text. */
static size_t plain_length(const char *text)
{
    const char *at = text;

    while (*(at = strchrnul(at, '{')) && at[1] != '{')
        at++;

    size_t braces = strspn(at, "{");
    return (size_t)(at - text) + (braces > 3 ? braces - 3 : 0);
}

static int render(struct rendering *r, const char *text, struct error *err)
{
    size_t before = r->out->length;

    r->text = r->at = text;
    r->parsed = json_object();
    r->names = json_object();
    while (*r->at) {
        size_t length = plain_length(r->at);

        buf_append(r->out, r->at, length);
        r->at += length;
        if (skip(r, "{{") && (skip(r, "{") ? render_path : render_escaped)(r, err) < 0)
            return -1;
        if (r->out->length - before > CONFIG_RENDERED_MAX_BYTES)
            return error_set(err, ERROR_LIMIT, "it comes to more than %d bytes",
                             CONFIG_RENDERED_MAX_BYTES);
    }
    return 0;
}

int config_template_render(const char *text, const json_t *values, struct buf *out,
                           struct error *err)
{
    AUTO(rendering_release) struct rendering rendering = { .values = values, .out = out };

    return render(&rendering, text, err);
}

int config_template_check(const char *text, struct error *err)
{
    AUTO(buf_release) struct buf unused = { 0 };

    return config_template_render(text, NULL, &unused, err);
}

json_t *config_template_names(const char *text)
{
    AUTO(buf_release) struct buf unused = { 0 };
    AUTO(rendering_release) struct rendering rendering = { .out = &unused };
    struct error ignored;

    render(&rendering, text, &ignored);
    return MOVE(rendering.names);
}
