#include "runtime/resource/app_probe.h"

#include <ctype.h>
#include <string.h>

#include "runtime/base/text.h"
#include "runtime/resource/app_field.h"
#include "runtime/resource/app_image.h"

#define SECONDS_MAX INT32_MAX
#define THRESHOLD_MAX INT32_MAX
#define TEXT_MAX_LENGTH 4096 /* of a path, a header's name or value, or a gRPC service */
#define TOKEN_MARKS "!#$%&'*+-.^_`|~"
#define URL_MARKS "!\"$%&'()*+,-./:;<=>?@[\\]^_`{|}~"
#define GRACE "termination_grace_period_seconds"

static int parse_port(const json_t *from, json_t *to, struct error *err)
{
    const char *text = json_get_text_or(from, "port", "");

    if (text[strspn(text, "0123456789")]) {
        json_set_text(to, "port", text);
        return 0;
    }
    if (app_field_count(from, to, "port", UINT16_MAX, 0, err) < 0 || !json_get_int(to, "port"))
        return error_set(err, ERROR_INVALID,
                         "port must be the name of a port, or a number from 1 to %d", UINT16_MAX);
    return 0;
}

/* The node makes the request, so a probe must not lead it out of the replica. */
static int check_host(const json_t *from, struct error *err)
{
    const json_t *host = json_object_get(from, "host");

    if (app_field_is_blank(host) || text_equal(json_string_value(host), "localhost") ||
        text_equal(json_string_value(host), "127.0.0.1"))
        return 0;
    return error_set(err, ERROR_INVALID,
                     "host must be localhost or 127.0.0.1: a probe reaches only its own replica");
}

static bool is_header_value(const char *text)
{
    for (const char *at = text; *at; at++)
        if (iscntrl((unsigned char)*at) && *at != '\t')
            return false;
    return strlen(text) <= TEXT_MAX_LENGTH;
}

static int parse_header(const json_t *item, json_t **out, struct error *err)
{
    AUTO(json_release) json_t *header = json_pack("{ss ss}", "name", "", "value", "");

    if (json_check_keys(item, (const char *[]){ "name", "value", NULL }, err) < 0 ||
        field_optional_text(item, header, "name", err) < 0 ||
        field_optional_text(item, header, "value", err) < 0)
        return -1;

    const char *name = json_get_text(header, "name");
    if (!app_text_is_of(name, TOKEN_MARKS, TEXT_MAX_LENGTH))
        return error_set(err, ERROR_INVALID, "name \"%.80s\" cannot name an HTTP header", name);
    if (strcasecmp(name, "Content-Length") == 0 || strcasecmp(name, "Transfer-Encoding") == 0)
        return error_set(err, ERROR_INVALID, "name cannot be %s: a probe sends no body", name);
    if (!is_header_value(json_get_text(header, "value")))
        return error_set(err, ERROR_INVALID,
                         "value must be at most %d bytes, with no control character",
                         TEXT_MAX_LENGTH);
    *out = MOVE(header);
    return 0;
}

static int parse_http(const json_t *from, json_t *to, struct error *err)
{
    static const char *const keys[] = { "path", "port", "host", "scheme", "http_headers", NULL };
    const json_t *scheme = json_object_get(from, "scheme");

    if (json_check_keys(from, keys, err) < 0 || parse_port(from, to, err) < 0 ||
        check_host(from, err) < 0 || field_optional_text(from, to, "path", err) < 0 ||
        field_array(from, to, "http_headers", 0, APP_MAX_PROBE_HEADERS, parse_header, err) < 0)
        return -1;
    if (!app_field_is_blank(scheme) && !text_equal(json_string_value(scheme), "HTTP"))
        return error_set(err, ERROR_INVALID,
                         "scheme must be HTTP; probe an HTTPS port with tcp_socket or exec");

    const char *path = json_get_text_or(to, "path", "");
    if (*path != '/')
        json_object_set_new(to, "path", json_sprintf("/%s", path));
    if (!app_text_is_of(json_get_text(to, "path"), URL_MARKS, TEXT_MAX_LENGTH))
        return error_set(err, ERROR_INVALID,
                         "path must be at most %d characters that a URL may have; write others as "
                         "%%20 and the like",
                         TEXT_MAX_LENGTH);
    return 0;
}

static int parse_tcp(const json_t *from, json_t *to, struct error *err)
{
    if (json_check_keys(from, (const char *[]){ "port", "host", NULL }, err) < 0 ||
        check_host(from, err) < 0)
        return -1;
    return parse_port(from, to, err);
}

static int parse_grpc(const json_t *from, json_t *to, struct error *err)
{
    json_set_text(to, "service", "");
    if (json_check_keys(from, (const char *[]){ "port", "service", NULL }, err) < 0 ||
        field_optional_text(from, to, "service", err) < 0)
        return -1;
    if (strlen(json_get_text(to, "service")) > TEXT_MAX_LENGTH)
        return error_set(err, ERROR_LIMIT, "service is longer than %d bytes", TEXT_MAX_LENGTH);
    return parse_port(from, to, err);
}

static int parse_exec(const json_t *from, json_t *to, struct error *err)
{
    if (json_check_keys(from, (const char *[]){ "command", NULL }, err) < 0)
        return -1;
    return app_field_command(from, to, err);
}

static const struct action {
    const char *key;
    app_object_fn *parse;
} actions[] = {
    { "exec", parse_exec },
    { "http_get", parse_http },
    { "tcp_socket", parse_tcp },
    { "grpc", parse_grpc },
};

static const struct probe_kind {
    const char *key;
    bool ends_container;
} kinds[] = {
    { "startup_probe", true },
    { "readiness_probe", false },
    { "liveness_probe", true },
};

/* The defaults are those of Kubernetes. */
static int parse_timing(const json_t *from, json_t *to, const struct probe_kind *kind,
                        struct error *err)
{
    int64_t grace_default = kind->ends_container ? 30 : 0;

    if (app_field_count(from, to, "initial_delay_seconds", SECONDS_MAX, 0, err) < 0 ||
        app_field_count(from, to, "timeout_seconds", SECONDS_MAX, 1, err) < 0 ||
        app_field_count(from, to, "period_seconds", SECONDS_MAX, 10, err) < 0 ||
        app_field_count(from, to, "success_threshold", THRESHOLD_MAX, 1, err) < 0 ||
        app_field_count(from, to, "failure_threshold", THRESHOLD_MAX, 3, err) < 0 ||
        app_field_count(from, to, GRACE, SECONDS_MAX, grace_default, err) < 0)
        return -1;
    if (kind->ends_container && json_get_int(to, "success_threshold") != 1)
        return error_set(err, ERROR_INVALID, "success_threshold must be 1, except for readiness");
    if (!kind->ends_container && json_get_int(to, GRACE))
        return error_set(err, ERROR_INVALID, GRACE " is not for readiness, which ends nothing");
    if (!kind->ends_container)
        json_object_del(to, GRACE);
    return 0;
}

static int parse_probe(const json_t *from, json_t *container, const struct probe_kind *kind,
                       struct error *err)
{
    static const char *const keys[] = { "exec",
                                        "http_get",
                                        "tcp_socket",
                                        "grpc",
                                        "initial_delay_seconds",
                                        "timeout_seconds",
                                        "period_seconds",
                                        "success_threshold",
                                        "failure_threshold",
                                        GRACE,
                                        NULL };
    AUTO(json_release) json_t *probe = json_object(), *given = json_copy((json_t *)from);

    /* Protobuf's JSON quotes a 64-bit number. */
    if (text_equal(json_get_text(given, GRACE), "0"))
        json_object_del(given, GRACE);
    if (app_field_is_blank(given))
        return 0;
    if (json_check_keys(from, keys, err) < 0)
        return -1;
    for (const struct action *action = actions; action < actions + ARRAY_SIZE(actions); action++)
        if (!app_field_is_blank(json_object_get(from, action->key)) &&
            app_field_object(from, probe, action->key, action->parse, err) < 0)
            return -1;
    if (json_object_size(probe) != 1)
        return error_set(err, ERROR_INVALID,
                         "must have exactly one of exec, http_get, tcp_socket and grpc");
    json_object_set(container, kind->key, probe);
    return parse_timing(from, probe, kind, err);
}

int app_probes_parse(const json_t *from, json_t *to, struct error *err)
{
    for (const struct probe_kind *kind = kinds; kind < kinds + ARRAY_SIZE(kinds); kind++)
        if (parse_probe(json_object_get(from, kind->key), to, kind, err) < 0)
            return error_prefix(err, "%s", kind->key);
    return 0;
}

int app_probes_check_ports(const json_t *container, const json_t *ports, struct error *err)
{
    for (const struct probe_kind *kind = kinds; kind < kinds + ARRAY_SIZE(kinds); kind++) {
        const json_t *probe = json_object_get(container, kind->key);

        for (size_t i = 0; i < ARRAY_SIZE(actions); i++) {
            const char *name = json_get_text(json_object_get(probe, actions[i].key), "port");

            if (name && !field_find(ports, "name", name))
                return error_set(err, ERROR_INVALID,
                                 "%s: %s: port \"%.80s\" is none of the template's ports",
                                 kind->key, actions[i].key, name);
        }
    }
    return 0;
}
