#include "runtime/resource/app_warnings.h"

#include <ctype.h>

#include "runtime/base/alloc.h"
#include "runtime/resource/app_image.h"
#include "runtime/resource/config_template.h"
#include "runtime/resource/config_value.h"
#include "runtime/resource/kinds.h"

/* What the agent gives to a task's templates, or to a serving's. */
static const char *const given_names[] = {
    "TASK_ID",
    "TASK_INPUT_CONFIG",
    "TASK_CLUSTER_DEFINE",
    "SERVING_ID",
    "INPUT_CONFIG",
    "CLUSTER_DEFINE",
    "ALLOCATED_PORTS",
    "KUSCIA_DOMAIN_ID",
    "KUSCIA_API_PROTOCOL",
    "SERVER_CERT_FILE",
    "SERVER_PRIVATE_KEY_FILE",
    "CLIENT_CERT_FILE",
    "CLIENT_PRIVATE_KEY_FILE",
    "TRUSTED_CA_FILE",
    "SOTTO_JOB",
    "SOTTO_TASK",
    "SOTTO_ATTEMPT",
    "SOTTO_ROLE",
    "SOTTO_REPLICA",
    "SOTTO_REPLICAS",
    "SOTTO_INPUTS",
    "SOTTO_OUTPUTS",
    "SOTTO_TASK_CONFIG",
    "PATH",
    "LANG",
    "HOME",
    "TMPDIR",
    "HTTP_PROXY",
    "GRPC_PROXY",
    "NO_PROXY",
};

static void add_upper_case(json_t *names, const char *name, bool keeps_dashes)
{
    AUTO(memory_release) char *key = xstrdup(name);

    for (char *at = key; *at; at++)
        *at = (char)(*at == '-' && !keeps_dashes ? '_' : toupper((unsigned char)*at));
    json_object_set_new(names, key, json_true());
}

static void add_container(json_t *names, const json_t *container)
{
    JSON_FOREACH(variable, json_object_get(container, "env"))
        add_upper_case(names, json_get_text(variable, "name"), true);
    JSON_FOREACH(port, json_object_get(container, "ports")) {
        AUTO(memory_release)
        char *name = xasprintf("KUSCIA_PORT_%s_NUMBER", json_get_text(port, "name"));

        add_upper_case(names, name, false);
    }
}

/* An object whose keys are the names that some container of the app may see. */
static json_t *visible_names(const json_t *definition)
{
    json_t *names = json_object();

    for (size_t i = 0; i < ARRAY_SIZE(given_names); i++)
        json_object_set_new(names, given_names[i], json_true());
    JSON_FOREACH(key, json_object_get(definition, "config_keys"))
        json_object_set_new(names, json_string_value(key), json_true());
    JSON_FOREACH(template, json_object_get(definition, "deploy_templates"))
        JSON_FOREACH(container, json_object_get(template, "containers"))
            add_container(names, container);
    return names;
}

/* Takes `warning`. */
static void warn(json_t *warnings, json_t *warning)
{
    if (json_array_size(warnings) < APP_MAX_WARNINGS)
        json_array_append(warnings, warning);
    json_decref(warning);
}

static void check_template(json_t *warnings, const char *file, const char *text,
                           const json_t *visible, bool has_image)
{
    AUTO(json_release) json_t *used = config_template_names(text);
    const char *name;
    json_t *unused;

    json_object_foreach(used, name, unused) {
        if (config_template_withholds(name))
            warn(warnings, json_sprintf("config template %s names %s, which will be empty: no "
                                        "engine is given the node's secrets",
                                        file, name));
        else if (!json_object_get(visible, name))
            warn(warnings, json_sprintf("config template %s names %.80s, which will be empty%s: it "
                                        "is no variable, and is not in config_keys",
                                        file, name, has_image ? " unless the image sets it" : ""));
    }
}

json_t *app_warnings(const json_t *body, const struct docs *live)
{
    const json_t *definition = json_object_get(body, "definition");
    AUTO(json_release) json_t *visible = visible_names(definition);
    json_t *warnings = json_array(), *text;
    const char *file;

    json_object_foreach(json_object_get(definition, "config_templates"), file, text)
        check_template(warnings, file, json_string_value(text), visible, app_has_image(body));
    JSON_FOREACH(item, json_object_get(definition, "config_keys")) {
        const char *key = json_string_value(item);

        if (live && !docs_get(live, KIND_CONFIG, key) && !text_equal(key, CONFIG_PUBLIC_KEY))
            warn(warnings, json_sprintf("config key %s will be empty until `sotto config set` "
                                        "gives it a value",
                                        key));
    }
    return warnings;
}
