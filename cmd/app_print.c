#include "cmd/app_print.h"

#include <string.h>

#include "cmd/print.h"

static json_t *container_row(const json_t *template, const json_t *container)
{
    static const char *const probes[][2] = { { "startup_probe", "startup" },
                                             { "readiness_probe", "readiness" },
                                             { "liveness_probe", "liveness" } };
    json_t *row = json_pack("{sO sO s[] s[]}", "template", json_object_get(template, "name"),
                            "container", json_object_get(container, "name"), "ports", "probes");

    json_copy_fields(row, template, (const char *[]){ "role", "replicas", "restart_policy", NULL });
    JSON_FOREACH(port, json_object_get(container, "ports"))
        json_array_append_new(json_object_get(row, "ports"),
                              json_sprintf("%s (%s %s)", json_get_text(port, "name"),
                                           json_get_text(port, "scope"),
                                           json_get_text(port, "protocol")));
    for (size_t i = 0; i < ARRAY_SIZE(probes); i++)
        if (json_object_get(container, probes[i][0]))
            json_array_append_new(json_object_get(row, "probes"), json_string(probes[i][1]));
    return row;
}

static void print_containers(const struct args *args, const json_t *definition)
{
    static const struct column columns[] = {
        { "TEMPLATE", "template" },   { "ROLE", "role" },
        { "REPLICAS", "replicas" },   { "RESTART", "restart_policy", "Never" },
        { "CONTAINER", "container" }, { "PROBES", "probes" },
        { "PORTS", "ports" },         { NULL }
    };
    AUTO(json_release) json_t *rows = json_array();

    JSON_FOREACH(template, json_object_get(definition, "deploy_templates"))
        JSON_FOREACH(container, json_object_get(template, "containers"))
            json_array_append_new(rows, container_row(template, container));
    print_items(args, rows, columns, "");
}

/* As JSON, each of these would be one long line. */
static void print_config_templates(json_t *templates)
{
    const char *name;
    json_t *text;

    json_object_foreach(templates, name, text) {
        printf("\nConfig template %s:\n", name);
        for (const char *at = json_string_value(text); *at; at += *at == '\n') {
            size_t length = strcspn(at, "\n");

            print_line(stdout, "  %.*s", (int)length, at);
            at += length;
        }
    }
}

void app_print(const struct args *args, const json_t *app)
{
    static const struct column fields[] = {
        { "App", "name" },    { "Image", "image" },   { "Built in", "built_in", "no" },
        { "Roles", "roles" }, { "Digest", "digest" }, { NULL },
    };
    json_t *definition = json_object_get(app, "definition");
    AUTO(json_release) json_t *rest = json_copy(definition);

    print_fields(app, fields);
    if (!definition)
        return;
    putchar('\n');
    print_containers(args, definition);
    putchar('\n');
    json_object_del(rest, "config_templates");
    print_json(rest);
    print_config_templates(json_object_get(definition, "config_templates"));
    fflush(stdout);
    print_warnings(app);
}
