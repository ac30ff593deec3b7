#include "runtime/resource/app_image.h"

#include <string.h>

#include "runtime/base/alloc.h"
#include "runtime/base/secret.h"
#include "runtime/base/text.h"
#include "runtime/resource/app.h"
#include "runtime/resource/fields.h"

#define HOST_IMAGE "host"
#define ROLE_SEPARATORS ", "

static bool is_empty(const json_t *value)
{
    return field_is_unset(value) || text_equal(json_string_value(value), "") ||
           (json_is_array(value) && !json_array_size(value)) ||
           (json_is_object(value) && !json_object_size(value));
}

/* The keys from `unsupported` on are Kuscia's too, and pass only while they are empty. */
static int check_keys(const json_t *object, const char *const *keys, const char *unsupported,
                      struct error *err)
{
    if (json_check_keys(object, keys, err) < 0)
        return -1;
    while (*keys && !text_equal(*keys, unsupported))
        keys++;
    for (; *keys; keys++)
        if (!is_empty(json_object_get(object, *keys)))
            return error_set(err, ERROR_INVALID, "%s is not supported by this release", *keys);
    return 0;
}

static int parse_object(const json_t *from, json_t *to, const char *key,
                        int (*parse)(const json_t *from, json_t *to, struct error *err),
                        struct error *err)
{
    json_t *parsed = json_object();

    json_object_set_new(to, key, parsed);
    return parse(json_object_get(from, key), parsed, err) < 0 ? error_prefix(err, "%s", key) : 0;
}

/* Unlike most text, an argument may be empty. */
static int parse_word(const json_t *item, json_t **out, struct error *err)
{
    if (!json_is_string(item))
        return error_set(err, ERROR_INVALID, "must be text; put it in quotes");
    *out = json_incref((json_t *)item);
    return 0;
}

static int parse_variable(const json_t *item, json_t **out, struct error *err)
{
    AUTO(json_release) json_t *variable = json_pack("{ss ss}", "name", "", "value", "");

    if (json_check_keys(item, (const char *[]){ "name", "value", NULL }, err) < 0 ||
        field_optional_text(item, variable, "name", err) < 0 ||
        field_optional_text(item, variable, "value", err) < 0)
        return -1;

    const char *name = json_get_text(variable, "name");
    if (!*name || strchr(name, '='))
        return error_set(err, ERROR_INVALID, "name must be given, and hold no \"=\"");
    *out = MOVE(variable);
    return 0;
}

static int parse_resources(const json_t *from, json_t *to, struct error *err)
{
    if (!field_is_unset(from) &&
        json_check_keys(from, (const char *[]){ "requests", "limits", NULL }, err) < 0)
        return -1;
    if (parse_object(from, to, "requests", field_resources, err) < 0)
        return -1;
    return parse_object(from, to, "limits", field_resources, err);
}

static int parse_container(const json_t *item, json_t **out, struct error *err)
{
    static const char *const keys[] = { "name",
                                        "command",
                                        "args",
                                        "working_dir",
                                        "env",
                                        "resources",
                                        "image_pull_policy",
                                        "ports",
                                        "env_from",
                                        "config_volume_mounts",
                                        "liveness_probe",
                                        "readiness_probe",
                                        "startup_probe",
                                        NULL };
    AUTO(json_release) json_t *container = json_object();

    if (check_keys(item, keys, "ports", err) < 0 || field_name(item, container, "name", err) < 0 ||
        field_array(item, container, "command", 1, APP_MAX_WORDS, parse_word, err) < 0 ||
        field_array(item, container, "args", 0, APP_MAX_WORDS, parse_word, err) < 0 ||
        field_optional_text(item, container, "working_dir", err) < 0 ||
        field_array(item, container, "env", 0, APP_MAX_VARIABLES, parse_variable, err) < 0 ||
        field_check_unique(container, "env", "name", err) < 0 ||
        parse_object(item, container, "resources", parse_resources, err) < 0)
        return -1;
    if (is_empty(json_array_get(json_object_get(container, "command"), 0)))
        return error_set(err, ERROR_INVALID, "command[0]: must name a program");
    if (*json_get_text_or(container, "working_dir", "/") != '/')
        return error_set(err, ERROR_INVALID, "working_dir must be an absolute path");
    *out = MOVE(container);
    return 0;
}

/* The roles that a template lists, as an array. */
static json_t *roles_of(const json_t *template)
{
    AUTO(memory_release) char *list = xstrdup(json_get_text_or(template, "role", ""));
    json_t *roles = json_array();

    for (char *rest = list, *role; (role = strsep(&rest, ROLE_SEPARATORS));)
        if (*role)
            json_array_append_new(roles, json_string(role));
    return roles;
}

static int parse_template(const json_t *item, json_t **out, struct error *err)
{
    static const char *const keys[] = { "name",           "role",       "replicas",
                                        "restart_policy", "containers", NULL };
    AUTO(json_release) json_t *template = json_object();
    const json_t *policy = json_object_get(item, "restart_policy");

    if (json_check_keys(item, keys, err) < 0 || field_name(item, template, "name", err) < 0 ||
        field_optional_text(item, template, "role", err) < 0 ||
        field_int(item, template, "replicas", 0, APP_MAX_REPLICAS, 1, err) < 0 ||
        field_array(item, template, "containers", 1, 1, parse_container, err) < 0)
        return -1;
    if (!is_empty(policy) && !text_equal(json_string_value(policy), "Never"))
        return error_set(err, ERROR_INVALID, "restart_policy must be Never in this release");
    if (json_get_int(template, "replicas") == 0)
        json_set_int(template, "replicas", 1);

    AUTO(json_release) json_t *roles = roles_of(template);
    JSON_FOREACH(role, roles)
        if (name_check("role", json_string_value(role), err) < 0)
            return -1;
    *out = MOVE(template);
    return 0;
}

static int parse_image(const json_t *from, json_t *to, struct error *err)
{
    static const char *const keys[] = { "name", "tag", "id", "sign", NULL };

    if (!field_is_unset(from) &&
        (check_keys(from, keys, "id", err) < 0 || field_optional_text(from, to, "name", err) < 0 ||
         field_optional_text(from, to, "tag", err) < 0))
        return -1;
    if (!text_equal(json_get_text(to, "name"), HOST_IMAGE))
        return error_set(err, ERROR_INVALID,
                         "name must be \"" HOST_IMAGE "\": this release runs only the host image, "
                         "which is the machine's own programs");
    return 0;
}

int app_image_parse(const json_t *request, json_t **out_body, struct error *err)
{
    static const char *const keys[] = { "header",           "name", "image", "deploy_templates",
                                        "config_templates", NULL };
    AUTO(json_release) json_t *definition = json_object();

    if (check_keys(request, keys, "config_templates", err) < 0 ||
        field_name(request, definition, "name", err) < 0 ||
        parse_object(request, definition, "image", parse_image, err) < 0 ||
        field_array(request, definition, "deploy_templates", 1, APP_MAX_TEMPLATES, parse_template,
                    err) < 0)
        return -1;

    const char *name = json_get_text(definition, "name");
    if (app_find(name))
        return error_set(err, ERROR_INVALID, "name \"%s\" belongs to a built-in app", name);

    AUTO(memory_release) char *text = json_dumps(definition, JSON_COMPACT | JSON_SORT_KEYS);
    if (strlen(text) > APP_MAX_BYTES)
        return error_set(err, ERROR_LIMIT, "the app is larger than %d bytes", APP_MAX_BYTES);
    *out_body = json_pack("{sO ss}", "definition", definition, "digest",
                          hex_sha256(text, strlen(text)).text);
    return 0;
}

const json_t *app_image_template(const json_t *body, const char *role)
{
    json_t *templates = json_object_get(json_object_get(body, "definition"), "deploy_templates");
    const json_t *fallback = role && *role ? NULL : json_array_get(templates, 0);

    JSON_FOREACH(template, templates) {
        AUTO(json_release) json_t *roles = roles_of(template);

        if (json_has_text(roles, role))
            return template;
        if (json_array_size(roles) == 0)
            fallback = template;
    }
    return fallback;
}

const json_t *app_template_container(const json_t *template)
{
    return json_array_get(json_object_get(template, "containers"), 0);
}

int64_t app_template_replicas(const json_t *template)
{
    return json_get_int(template, "replicas");
}

static int64_t amount_needed(const json_t *template, int64_t (*amount_of)(const json_t *resources))
{
    const json_t *resources = json_object_get(app_template_container(template), "resources");
    int64_t request = amount_of(json_object_get(resources, "requests"));
    int64_t limit = amount_of(json_object_get(resources, "limits"));

    return request >= 0 ? request : MAX(limit, 0);
}

int64_t app_template_cpu_milli(const json_t *template)
{
    return amount_needed(template, resources_cpu_milli);
}

int64_t app_template_memory_bytes(const json_t *template)
{
    return amount_needed(template, resources_memory_bytes);
}
